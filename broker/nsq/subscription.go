package nsq

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	gonsq "github.com/nsqio/go-nsq"
)

// subscription is a source's connection to one nsqd. It uses go-nsq's Conn and not its Consumer, which shares
// RDY out among connections by itself, backs off, and by default drops a message at its sixth delivery.
type subscription struct {
	source *Source
	conn   *gonsq.Conn
	// answers has those to SUB and to CLS.
	answers chan error
	dead    atomic.Bool
	hangUp  func()

	// These are guarded by source.mu.
	out   int // messages that the lane has
	ready int // the last RDY
}

func (s *Source) subscribe(address string) (*subscription, error) {
	config, secured := s.options.Endpoint.config()
	config.MsgTimeout = s.options.MessageTimeout
	sub := &subscription{source: s, answers: make(chan error, 1)}
	sub.conn = gonsq.NewConn(address, config, sub)
	sub.hangUp = sync.OnceFunc(func() {
		sub.dead.Store(true)
		_ = sub.conn.Close()
	})
	_, err := sub.conn.Connect()
	if err = cmp.Or(err, secured()); err == nil {
		err = sub.ask(gonsq.Subscribe(s.options.Topic, s.options.Channel))
	}
	if err != nil {
		sub.hangUp()
		return nil, fmt.Errorf("topic %q, channel %q of nsqd at %s: %w", s.options.Topic, s.options.Channel, address, err)
	}
	return sub, nil
}

func (sub *subscription) ask(command *gonsq.Command) error {
	if err := sub.conn.WriteCommand(command); err != nil {
		return err
	}
	select {
	case err := <-sub.answers:
		return err
	case <-time.After(callTimeout):
		return errors.New("no answer")
	}
}

func (sub *subscription) answer(err error) {
	select {
	case sub.answers <- err:
	default:
	}
}

// close returns once nsqd has taken all that was written before.
func (sub *subscription) close() error {
	defer sub.hangUp()
	if sub.dead.Load() {
		return nil
	}
	return sub.ask(gonsq.StartClose())
}

// The rest implements gonsq.ConnDelegate.

func (sub *subscription) OnMessage(_ *gonsq.Conn, m *gonsq.Message) { sub.source.arrived(sub, m) }
func (sub *subscription) OnResponse(*gonsq.Conn, []byte)            { sub.answer(nil) }

func (sub *subscription) OnError(_ *gonsq.Conn, reason []byte) {
	if !sub.source.tolerate(string(reason)) {
		sub.answer(errors.New(string(reason)))
	}
}

func (sub *subscription) OnIOError(_ *gonsq.Conn, err error) {
	sub.answer(err)
	sub.hangUp()
	go sub.source.notify() // A write that fails may be one under the source's lock.
}

func (sub *subscription) OnClose(*gonsq.Conn)                       { sub.dead.Store(true) }
func (*subscription) OnMessageFinished(*gonsq.Conn, *gonsq.Message) {}
func (*subscription) OnMessageRequeued(*gonsq.Conn, *gonsq.Message) {}
func (*subscription) OnBackoff(*gonsq.Conn)                         {}
func (*subscription) OnContinue(*gonsq.Conn)                        {}
func (*subscription) OnResume(*gonsq.Conn)                          {}
func (*subscription) OnHeartbeat(*gonsq.Conn)                       {}
