package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func (c *client) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	buffer := settingsOf(s.Source)
	read := func(ctx context.Context) (backlog.Measurement, error) {
		endpoint, err := c.endpoint(buffer, c.Secrets)
		if err != nil {
			return backlog.Measurement{}, fmt.Errorf("this command needs the buffer's secrets as a worker does: %w", err)
		}
		var standing kafkaapi.Standing
		err = c.adminClients.use(endpoint, buffer, func(conn *kgo.Client) (err error) {
			standing, err = kafkaapi.Measure(ctx, conn, buffer.Topic, buffer.Group, s.MaxAge(), sideTopics(s)...)
			return err
		})
		return standing.Measurement, err
	}
	return backlog.Reader{Cluster: buffer.Address, Read: read}, nil
}

func (c *client) Lag(ctx context.Context, s *config.Scheduler, group string) (lag backlog.Lag, err error) {
	target := settingsOf(s.Target)
	endpoint, err := c.endpoint(target, c.Secrets)
	if err != nil {
		return backlog.Lag{}, err
	}
	err = c.adminClients.use(endpoint, target, func(conn *kgo.Client) (err error) {
		lag, err = kafkaapi.Lag(ctx, conn, target.Topic, group)
		return err
	})
	return lag, err
}

func (c *client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (dead backlog.DeadLetters, _ error) {
	if s.DeadLetterTopic == "" {
		return backlog.DeadLetters{}, nil
	}
	buffer := settingsOf(s.Source)
	endpoint, err := c.endpoint(buffer, c.Secrets)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	err = c.adminClients.use(endpoint, buffer, func(conn *kgo.Client) (err error) {
		dead, err = kafkaapi.DeadLetters(ctx, conn, s.DeadLetterTopic, buffer.Group)
		return err
	})
	return dead, err
}

func (c *client) SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string) {
	target := settingsOf(s.Target)
	endpoint, err := c.endpoint(target, c.Secrets)
	if err != nil {
		return []string{"the target: " + err.Error()}
	}
	return SearchTarget(ctx, endpoint, target.Topic, q)
}

// idleClientLife is how long a client waits for another reading before it is closed.
const idleClientLife = 2 * time.Second

// clientPool passes a client on from one reading to the next, because connecting and logging in cost more than a
// reading does. A client serves one reading at a time, since a request that times out cuts its connection.
// The zero value is ready.
type clientPool struct {
	mu   sync.Mutex
	idle map[string]chan *kgo.Client // by settings.connection
}

// use calls read with a client of the end's cluster.
func (p *clientPool) use(endpoint Endpoint, end settings, read func(*kgo.Client) error) error {
	idle := p.idleFor(end.connection())
	var (
		conn *kgo.Client
		err  error
	)
	select {
	case conn = <-idle:
	default:
		conn, err = endpoint.NewClient()
		if err != nil {
			return err
		}
	}
	err = read(conn)
	if err != nil {
		conn.Close() // Its login may be out of date.
		return err
	}
	go func() {
		select {
		case idle <- conn:
		case <-time.After(idleClientLife):
			conn.Close()
		}
	}()
	return nil
}

func (p *clientPool) idleFor(connection string) chan *kgo.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = make(map[string]chan *kgo.Client)
	}
	if p.idle[connection] == nil {
		p.idle[connection] = make(chan *kgo.Client)
	}
	return p.idle[connection]
}
