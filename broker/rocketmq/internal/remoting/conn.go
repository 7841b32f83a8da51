package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 4 * time.Second
	// idleTimeout is shorter than the 2 minutes after which a server closes an idle connection, and longer than the
	// interval at which any caller polls.
	idleTimeout = 90 * time.Second
)

var (
	errSilent = fmt.Errorf("%w in time", ErrAway)
	errHungUp = errors.New("the server hung up: is that the right port (a name server's is usually 9876), and does it want TLS?")
)

// unreachableError is a failure to connect. It matches ErrAway.
type unreachableError struct{ cause error }

func (e unreachableError) Error() string   { return fmt.Sprintf("%v: %v", ErrAway, e.cause) }
func (e unreachableError) Unwrap() []error { return []error{ErrAway, e.cause} }

// conn carries concurrent calls to one server. It cannot be used again once it has failed.
type conn struct {
	life context.Context // cancelled when the connection fails, with the error as its cause
	fail context.CancelCauseFunc

	ready  chan struct{} // closed once socket is set
	socket net.Conn
	heard  atomic.Int64 // counts the frames received

	mu      sync.Mutex
	last    int32
	waiting map[int32]chan frame
}

// dial connects in the background and returns at once, so that all callers of an unreachable server share one attempt.
func dial(to server) *conn {
	c := &conn{ready: make(chan struct{}), waiting: make(map[int32]chan frame)}
	c.life, c.fail = context.WithCancelCause(context.Background())
	go func() {
		socket, err := to.connect(c.life)
		if err != nil {
			c.fail(unreachableError{err})
			return
		}
		context.AfterFunc(c.life, func() { _ = socket.Close() })
		if to.isProxy {
			_ = socket.SetDeadline(time.Now().Add(dialTimeout))
			err = greet(socket)
			if err != nil {
				c.fail(err)
				return
			}
			c.heard.Add(1)
		}
		_ = socket.SetDeadline(time.Now().Add(idleTimeout))
		c.socket = socket
		close(c.ready)
		c.fail(c.listen())
	}()
	return c
}

func (s server) connect(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if !s.tls.Enabled {
		return dialer.DialContext(ctx, "tcp", s.address)
	}
	config, err := s.tls.Config()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", s.address)
}

// await returns once the connection can be used.
func (c *conn) await(ctx context.Context) error {
	select {
	case <-c.ready:
		return nil
	case <-c.life.Done():
		return context.Cause(c.life)
	case <-ctx.Done():
		return whyDone(ctx)
	}
}

func whyDone(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errSilent
	}
	return ctx.Err()
}

func (c *conn) listen() error {
	reader := bufio.NewReader(c.socket)
	for {
		f, err := readFrame(reader)
		if errors.Is(err, errWrongProtocol) {
			return err
		}
		if err != nil {
			return errHungUp
		}
		c.heard.Add(1)
		if f.Flag&answerFlag == 0 {
			continue // A broker also makes requests of its clients.
		}
		c.mu.Lock()
		if caller := c.waiting[f.Opaque]; caller != nil {
			f.via = c
			caller <- f
			delete(c.waiting, f.Opaque)
		}
		c.mu.Unlock()
	}
}

func (c *conn) wasHungUp() bool { return errors.Is(context.Cause(c.life), errHungUp) }

func (c *conn) call(ctx context.Context, request frame, timeout time.Duration) (frame, error) {
	if ctx.Err() != nil {
		return frame{}, whyDone(ctx)
	}
	ready := c.ready
	answer := make(chan frame, 1)
	c.mu.Lock()
	c.last++
	request.Opaque = c.last
	c.waiting[c.last] = answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, request.Opaque)
	}()

	heard := c.heard.Load()
	timedOut := time.After(timeout)
	for {
		select {
		case <-ready:
			ready = nil
			c.send(request)
		case f := <-answer:
			return f, nil
		case <-c.life.Done():
			return frame{}, context.Cause(c.life)
		case <-ctx.Done():
			return frame{}, whyDone(ctx)
		case <-timedOut:
			if c.heard.Load() == heard {
				c.fail(errSilent) // No frame at all has arrived, so the whole connection is dead.
			}
			return frame{}, errSilent
		}
	}
}

func (c *conn) send(request frame) {
	_ = c.socket.SetReadDeadline(time.Now().Add(idleTimeout))
	_ = c.socket.SetWriteDeadline(time.Now().Add(callTimeout))
	if _, err := c.socket.Write(request.encode()); err != nil {
		c.fail(errHungUp)
	}
}
