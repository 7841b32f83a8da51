package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Ends are a lane's buffer and target.
type Ends struct {
	Source broker.Source
	Sink   broker.Sink
	broker.Abilities
	// SecretRotated reports whether a secret of the source or the sink has changed since they were made. It is nil for
	// a scheduler of a plug-in type.
	SecretRotated func() bool
}

// EndsOf works out what a source and a sink can do. Either may be nil.
func EndsOf(source broker.Source, sink broker.Sink) Ends {
	return Ends{Source: source, Sink: sink, Abilities: broker.AbilitiesOf(source, sink)}
}

// CheckCanRun returns an error if a scheduler needs to have the only worker, and this need not be it.
func (c *Connector) CheckCanRun(s *config.Scheduler) error {
	if c.Embedded {
		return nil
	}
	return c.Plugins.Catalog().CheckManyWorkers(s)
}

// Ends makes a lane's source and sink, and does not open them.
func (c *Connector) Ends(ctx context.Context, lane driver.Lane) (Ends, error) {
	s := lane.Config
	err := cmp.Or(c.Plugins.Catalog().CheckKeys(s), c.CheckCanRun(s))
	if err != nil {
		return Ends{}, err
	}
	newEnds := c.endsFromDrivers
	if s.Type != config.BuiltInType {
		newEnds = c.endsFromPlugin
	}
	ends, err := newEnds(ctx, lane)
	if err != nil {
		return Ends{}, err
	}
	if ends.Diverter == nil && len(s.DivertTopics()) > 0 {
		return Ends{}, errors.Join(errors.New("this type of buffer cannot divert: give its rules another action"), ends.Close())
	}
	return ends, nil
}

func (c *Connector) endsFromDrivers(ctx context.Context, lane driver.Lane) (Ends, error) {
	sourceClient, targetClient, err := c.Clients.For(lane.Config)
	if err != nil {
		return Ends{}, err
	}
	sourceSecrets, targetSecrets := c.Secrets.Track(), c.Secrets.Track()
	source, errSource := sourceClient.NewSource(ctx, lane, sourceSecrets)
	if errSource != nil {
		source = nil // It may be a nil pointer, which must not be closed.
	}
	sink, errSink := targetClient.NewSink(ctx, lane, targetSecrets)
	if errSink != nil {
		sink = nil
	}
	ends := EndsOf(source, sink)
	ends.SecretRotated = func() bool { return sourceSecrets.Rotated() || targetSecrets.Rotated() }
	if errSource != nil || errSink != nil {
		return Ends{}, errors.Join(errSource, errSink, ends.Close())
	}
	return ends, nil
}

func (c *Connector) endsFromPlugin(ctx context.Context, lane driver.Lane) (Ends, error) {
	schedulerType, known := c.Plugins.Schedulers[lane.Config.Type]
	if !known {
		return Ends{}, fmt.Errorf("this worker's build has no scheduler type %q", lane.Config.Type)
	}
	source, sink, err := schedulerType.Open(ctx, lane, c.Secrets, lane.Config.Options)
	return EndsOf(source, sink), err
}

// OpenSource connects to the buffer, if the source is a broker.Opener.
func (e Ends) OpenSource(ctx context.Context) error {
	if e.SourceOpener != nil {
		return e.SourceOpener.Open(ctx)
	}
	return nil
}

// OpenSink connects to the target, if the sink is a broker.Opener.
func (e Ends) OpenSink(ctx context.Context) error {
	if e.SinkOpener != nil {
		return e.SinkOpener.Open(ctx)
	}
	return nil
}

// Close closes the source and the sink. Either may be nil.
func (e Ends) Close() (err error) {
	if e.Source != nil {
		err = e.Source.Close()
	}
	if e.SinkCloser != nil {
		err = errors.Join(err, e.SinkCloser.Close())
	}
	return err
}
