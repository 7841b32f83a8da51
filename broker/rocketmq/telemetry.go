package rocketmq

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A proxy serves no receive until it has the client's settings, which come over the telemetry stream
// and live in its memory. The client mends a broken stream only every five minutes, and applies each
// answer without a lock. So the link keeps the real stream, and the client talks to telemetryStream.

// session is the state of the real telemetry stream to one proxy.
type session struct {
	begin   *sync.Once
	again   chan struct{} // asks for the settings to be sent once more
	greeted chan struct{} // closed at the proxy's first answer
}

func newSession() session {
	return session{begin: new(sync.Once), again: make(chan struct{}, 1), greeted: make(chan struct{})}
}

// greet makes sure that the proxy gets the client's settings, and gets them again whenever it returns.
func (l *link) greet(p *peer) {
	select {
	case p.again <- struct{}{}:
	default:
	}
	p.begin.Do(func() {
		answered := sync.OnceFunc(func() { close(p.greeted) })
		go func() {
			for l.life.Err() == nil {
				l.converse(p, answered)
				select {
				case <-l.life.Done():
				case <-time.After(250 * time.Millisecond):
				}
			}
		}()
	})
}

// converse runs one telemetry stream until it breaks.
func (l *link) converse(p *peer, answered func()) {
	ctx, cancel := context.WithCancel(l.life)
	defer cancel()
	stream, err := p.stub.Telemetry(l.sign(ctx), grpc.WaitForReady(true))
	if err != nil {
		return
	}
	go func() {
		defer cancel()
		for {
			command, err := stream.Recv()
			if err != nil {
				return
			}
			if settings := command.GetSettings(); settings != nil {
				l.settings.Store(settings)
				answered()
			}
		}
	}()
	for stream.Send(l.greeting.Load()) == nil {
		select {
		case <-ctx.Done():
			return
		case <-p.again:
		}
	}
}

// telemetryStream is what the client takes for the telemetry stream. It answers once and never breaks.
type telemetryStream struct {
	grpc.ClientStream // nil: the client calls only the methods below

	link     *link
	peer     *peer
	answered bool
}

func (s *telemetryStream) SendMsg(m any) error {
	// The settings never change, and later copies share memory that the client writes without a lock.
	if s.link.greeting.Load() == nil {
		s.link.greeting.Store(proto.CloneOf(m.(*v2.TelemetryCommand)))
	}
	s.link.greet(s.peer)
	select {
	case <-s.peer.greeted:
		return nil
	case <-time.After(connectTimeout):
		return errors.New("the proxy did not accept the client's settings")
	}
}

func (s *telemetryStream) RecvMsg(m any) error {
	if !s.answered {
		s.answered = true
		select {
		case <-s.peer.greeted:
			settings := proto.CloneOf(s.link.settings.Load())
			// Left alone, the producer tries three times in one Send: three sends for one token, and
			// some perhaps after the close.
			settings.BackoffPolicy = &v2.RetryPolicy{MaxAttempts: 1}
			settings.Metric = nil
			m.(*v2.TelemetryCommand).Command = &v2.TelemetryCommand_Settings{Settings: settings}
			return nil
		case <-s.link.life.Done():
		}
	}
	<-s.link.life.Done()
	return io.EOF
}

func (*telemetryStream) CloseSend() error { return nil }
