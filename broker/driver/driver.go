// Package driver is the seam between BufferBridge and each type of buffer or target. A driver reads the type's config
// keys, makes its sources and sinks, measures its backlog and runs its checks for doctor. No other code depends on
// which types there are. Package builtin lists the drivers, and a custom build can add more. It is not a stable API.
package driver

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Driver is one value of the type key in a source or target block.
type Driver struct {
	Type string
	// Source and Target read the keys of those blocks. One of them is nil if the type cannot have that role.
	Source, Target *config.EndType
	// Abilities are those of its sources and sinks. They are nil for a plug-in, whose types are not known.
	Abilities *broker.Abilities
	// NewClient must not connect. Its result must be a SourceClient if there is a Source, and a TargetClient if there
	// is a Target.
	NewClient func(Environment) Client
}

// Catalog returns a catalog that has the drivers' types.
func Catalog(drivers []Driver) config.Catalog {
	catalog := config.Catalog{SourceTypes: make(map[string]config.EndType), TargetTypes: make(map[string]config.EndType)}
	for _, d := range drivers {
		if d.Source != nil {
			buffer := *d.Source
			buffer.CannotDivert = d.Abilities != nil && d.Abilities.Diverter == nil
			buffer.CanReply = d.Abilities != nil && d.Abilities.Replier != nil
			buffer.SharesOut = d.Abilities != nil && d.Abilities.Sharer != nil
			buffer.CannotPublish = d.Abilities == nil
			catalog.SourceTypes[d.Type] = buffer
		}
		if d.Target != nil {
			target := *d.Target
			target.SendsSingly = d.Abilities != nil && d.Abilities.BatchSink == nil
			catalog.TargetTypes[d.Type] = target
		}
	}
	return catalog
}

// Environment is what a process gives to each client.
type Environment struct {
	Secrets secret.Store
	// Egress has the hosts that a client may call over HTTP.
	Egress egress.Policy
	Log    *slog.Logger
	// DataDir is the data folder of `run`, or empty if this process has none.
	DataDir string
	// Catalog tells a client the facts of a scheduler's other end. NewClients sets it.
	Catalog config.Catalog
}

// Client is the part of a driver that talks to servers. It holds the connections that schedulers share, and must be
// safe for concurrent use.
type Client interface {
	Close()
}

// SourceClient serves the buffers of one type. It may also be a Publisher.
type SourceClient interface {
	// NewSource makes a lane's source, and does not open it. The lane restarts when a secret is rotated that was read
	// through secrets.
	NewSource(ctx context.Context, lane Lane, secrets secret.Resolver) (broker.Source, error)
	// BacklogReader returns the reader of a scheduler's backlog, or an error that says why it cannot be read.
	BacklogReader(s *config.Scheduler) (backlog.Reader, error)
	// CheckSource checks the buffer, and the topics beside it, for doctor.
	CheckSource(ctx context.Context, c *Checkup)
}

// TargetClient serves the targets of one type. It may also be a Tailer, a TargetWatcher and a LagReader.
type TargetClient interface {
	// NewSink makes a lane's sink, as NewSource makes its source.
	NewSink(ctx context.Context, lane Lane, secrets secret.Resolver) (broker.Sink, error)
	// CheckTarget checks the target for doctor, and whether it can take what the buffer holds.
	CheckTarget(ctx context.Context, c *Checkup)
}

// Publisher is a SourceClient that the publish command and the ingress can use.
type Publisher interface {
	// NewPublisher makes a sink that writes to the buffer, and does not open it. The sink may also be an Inbox.
	NewPublisher(buffer *config.End, secrets secret.Resolver) (broker.Sink, error)
}

// Previewer is a TargetClient that the preview command can use.
type Previewer interface {
	// Preview connects to nothing. It fails if the message would be a dead letter.
	Preview(target *config.End, message *broker.Message) (Preview, error)
}

// Preview is the request that a message would become, with no secret in it.
type Preview struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// Tailer is a TargetClient that the tail command can use.
type Tailer interface {
	// NewTail makes a reader of the scheduler's target, and does not open it. The group may be empty.
	NewTail(ctx context.Context, s *config.Scheduler, group string) (Tail, error)
}

// Tail reads a target under a consumer group of its own, and so takes nothing from the target's consumers.
type Tail struct {
	Source broker.Source
	Group  string
	// Note, unless empty, tells the user where the reading starts.
	Note string
	// SentAt returns when a message was written to the target. It is nil if the broker does not tell.
	SentAt func(*broker.Delivery) time.Time
}

// TailGroup is the default group of a Tail.
func (e Environment) TailGroup(s *config.Scheduler) string {
	return cmp.Or(e.Catalog.Buffer(s).Group, "bufferbridge") + "_TAIL"
}

// TargetWatcher is a TargetClient whose servers can confirm a message and then hold it back or drop it. No lane would
// notice that, so status asks for hazards whenever it reads the backlog.
type TargetWatcher interface {
	TargetHazards(ctx context.Context, target *config.End) []report.Hazard
}

// LagReader is a TargetClient whose targets have consumer groups, which backpressure can follow.
type LagReader interface {
	// Lag must count every message whose send has been confirmed, and must fail if it cannot.
	Lag(ctx context.Context, s *config.Scheduler, group string) (backlog.Lag, error)
}

// DeadLetterCounter is a SourceClient that can count dead letters without reading them, cheaply enough for status.
type DeadLetterCounter interface {
	// CountDeadLetters fails if a part of the topic cannot be counted.
	CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error)
}

// TargetSearcher is a TargetClient whose targets the find command can search.
type TargetSearcher interface {
	// SearchTarget is like broker.Searcher's Search.
	SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string)
}

// Lane identifies one of a scheduler's lanes.
type Lane struct {
	Config *config.Scheduler
	// Window is the id of the window that opens. It is empty if the lane does not forward, but prepares the buffer,
	// redrives or seeks.
	Window string
	// By is the signal that opened the lane, if one did. The lane then only borrows the window's limiter.
	By    string
	Index int
	// ID is unique to this start of a forwarding lane. Abandoned has the IDs of lanes whose workers have lately gone
	// silent. A source that locks a part of its buffer under its lane's ID may break their locks.
	ID        string
	Abandoned []string
	// Prepared tells that the buffer has been prepared before.
	Prepared bool
}

// OpeningName is what an operator calls the lane's opening.
func (l Lane) OpeningName() string { return cmp.Or(l.By, l.Window) }
