package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/shared"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Reader reads the whole status of schedulers. It keeps answers, configs and backlogs, so a process should create one and
// keep it. It is safe for concurrent use.
type Reader struct {
	queue   taskqueue.Queue
	clients *driver.Clients
	answers answers
	// queries and each of the clusters are semaphores, which limit the concurrent calls to one server.
	queries chan struct{}

	mu       sync.Mutex
	clusters map[string]chan struct{}
	memories map[string]*memory // by scheduler
}

// memory is what a Reader keeps of one scheduler. The Reader's mutex guards it.
type memory struct {
	config *config.Scheduler
	digest string

	// backlog is replaced when its version changes, which stands for the scheduler's ends and its state.
	backlog *shared.Cache[backlog.Measurement]
	version string

	// lastWhole is the last reading that covered all of the buffer lastBuffer.
	lastWhole  *Known
	lastBuffer string
}

// NewReader returns a reader that has read nothing yet.
func NewReader(queue taskqueue.Queue, clients *driver.Clients) *Reader {
	return &Reader{
		queue: queue, clients: clients, answers: answers{byScheduler: make(map[string]answer)},
		queries: make(chan struct{}, concurrentReads), clusters: make(map[string]chan struct{}), memories: make(map[string]*memory),
	}
}

const (
	concurrentReads = 16
	// Among more than fewSchedulers, dead letters are counted only for those that have made some since their start.
	fewSchedulers = 50
	// readingTimeout includes the wait for a turn at the cluster.
	readingTimeout = time.Minute
)

// maxWait is the most time that fetching configs and backlogs may add to a Read of n schedulers.
func maxWait(n int) time.Duration { return 4*time.Second + time.Duration(n)*20*time.Millisecond }

// backlogTerms limit a process with n schedulers to 20 readings a second.
func backlogTerms(n int) shared.Terms {
	return shared.Terms{FreshFor: max(2*time.Second, time.Duration(n)*50*time.Millisecond), Wait: maxWait(n), StandInFor: 2 * time.Minute}
}

// Read returns the named schedulers, or all of them if no names are given. Only an error from Temporal makes it fail. A
// broker that does not answer delays it by a few seconds at most, and leaves that backlog unknown.
func (r *Reader) Read(ctx context.Context, names ...string) ([]Scheduler, error) {
	round := &inquiry{
		Queue: r.queue, request: workflows.StatusRequest{WithConfig: r.hasNoConfigs()}, answers: &r.answers,
		workers: sync.OnceValues(func() ([]string, error) { return r.queue.Workers(ctx) }),
	}
	schedulers, err := round.ask(ctx, names)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, maxWait(len(schedulers)))
	defer cancel()
	// All are completed at once, so that a slow cluster does not delay the others.
	var group sync.WaitGroup
	for i, m := range r.recall(schedulers, len(names) == 0) {
		group.Go(func() {
			s := &schedulers[i]
			r.addBuffer(limited, s, m, len(schedulers))
			s.Config = nil // The config is not part of the output.
			*s = s.Completed(time.Now())
		})
	}
	group.Wait()
	return schedulers, ctx.Err()
}

// recall returns the memory of each scheduler. If those are all that there are, it forgets the others.
func (r *Reader) recall(schedulers []Scheduler, all bool) []*memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.memories
	if all {
		r.memories = make(map[string]*memory, len(schedulers))
	}
	memories := make([]*memory, len(schedulers))
	for i, s := range schedulers {
		memories[i] = cmp.Or(earlier[s.Scheduler], new(memory))
		r.memories[s.Scheduler] = memories[i]
	}
	return memories
}

// addBuffer adds what follows from the config and from the buffer, for one of n schedulers.
func (r *Reader) addBuffer(ctx context.Context, s *Scheduler, m *memory, n int) {
	c, err := r.config(ctx, s, m)
	if err != nil {
		s.Backlog = Backlog{Unknown: err.Error(), Failed: errors.Is(err, errConfigQuery)}
		return
	}
	reader, err := r.clients.BacklogReader(c)
	if err != nil {
		s.Backlog.Unknown = err.Error()
	} else {
		if n <= fewSchedulers || s.Counts.DeadLettered+s.Counts.Expired > 0 {
			reader = r.withDeadLetters(reader, c)
		}
		// A backlog from before a window opened or a pause began must not be shown beside the new state.
		reading := r.readBacklog(ctx, m, c.EndsDigest()+" "+string(s.State), reader, backlogTerms(n))
		s.Backlog = backlogOf(c, *s, reading, time.Now())
	}
	s.Buffer = r.clients.Catalog.BufferID(c)
	s.HasKeys = c.PerKey != nil
	s.OnStore = s.Backlog.Known != nil && s.Backlog.Room != nil
	s.Calendars = c.CalendarEnds(time.Now())
	s.Openings, s.StaysOpen = timeline(c, *s, time.Now())
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Backlog.LastRisk = m.lastRisk(c, s.Buffer, s.Backlog, time.Now())
}

// readBacklog returns a fresh reading, or an earlier one in place of one that is slow.
func (r *Reader) readBacklog(ctx context.Context, m *memory, version string, reader backlog.Reader, terms shared.Terms) shared.Result[backlog.Measurement] {
	r.mu.Lock()
	if m.backlog == nil || m.version != version {
		m.backlog = new(shared.Cache[backlog.Measurement])
		m.version = version
	}
	if r.clusters[reader.Cluster] == nil {
		r.clusters[reader.Cluster] = make(chan struct{}, concurrentReads)
	}
	cache, turns := m.backlog, r.clusters[reader.Cluster]
	r.mu.Unlock()

	if cache.Last("").Err != nil {
		terms.Wait /= 16 // Otherwise every refresh of the page would stall while the broker is away.
	}
	result := cache.Get(ctx, "", terms, func(ctx context.Context) (backlog.Measurement, error) {
		ctx, cancel := context.WithTimeout(ctx, readingTimeout)
		defer cancel()
		turns <- struct{}{} // This needs no timeout, because the readings ahead have earlier deadlines.
		defer func() { <-turns }()
		return reader.Read(ctx)
	})
	if result.At.IsZero() {
		result.Err = fmt.Errorf("%s, or a broker that it names, did not answer in time", reader.Cluster)
	}
	return result
}

// withDeadLetters adds them to each reading. Without it the backlog is still of use, so an error is passed over.
func (r *Reader) withDeadLetters(reader backlog.Reader, c *config.Scheduler) backlog.Reader {
	read := reader.Read
	reader.Read = func(ctx context.Context) (backlog.Measurement, error) {
		reading, err := read(ctx)
		if err != nil {
			return reading, err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if dead, err := r.clients.CountDeadLetters(ctx, c); err == nil {
			reading.DeadLetters = &dead
		}
		return reading, nil
	}
	return reader
}

// lastRisk remembers a whole reading, and returns nil. For any other it returns the risk of the last whole one, so that
// the warning does not go when its broker does.
func (m *memory) lastRisk(c *config.Scheduler, buffer string, b Backlog, now time.Time) *RetentionRisk {
	if b.Known != nil && len(b.Unreadable) == 0 {
		m.lastWhole, m.lastBuffer = b.Known, buffer
		return nil
	}
	last := m.lastWhole
	if last == nil || last.Risk == "" || m.lastBuffer != buffer {
		return nil
	}
	// The sentence says how far off the risk is, so it is written anew.
	a := assessment{Clock: NewClock(c.Timezone, now)}
	a.AtRisk = last.AtRisk
	a.RiskAt = last.RiskAt
	a.reading.Retention = time.Duration(last.RetentionSeconds * float64(time.Second))
	return &RetentionRisk{Text: "by the last whole reading, " + roughDuration(now.Sub(last.ReadAt)) + " ago, " + a.risk(), At: last.RiskAt}
}

func (r *Reader) hasNoConfigs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(slices.Collect(maps.Values(r.memories)), func(m *memory) bool { return m.config != nil })
}

var (
	errConfigQuery = errors.New("the workflow did not give its config")
	errNoAnswer    = errors.New("only a worker can tell which buffer the scheduler has; `bufferbridge doctor` goes by the files")
)

// config returns a scheduler's config. It queries the workflow only when the status shows that the config has changed.
// While no worker answers, it returns the one that it remembers.
func (r *Reader) config(ctx context.Context, s *Scheduler, m *memory) (*config.Scheduler, error) {
	r.mu.Lock()
	known, digest := m.config, m.digest
	r.mu.Unlock()
	switch {
	case known != nil && (!s.Answered() || digest == s.ConfigDigest):
		return known, nil
	case s.State == StateFailed:
		return nil, taskqueue.ErrNoConfig
	case !s.Answered():
		return nil, errNoAnswer
	}
	c := s.Config
	if c == nil {
		var err error
		r.queries <- struct{}{}
		c, err = r.queue.Config(ctx, s.Scheduler)
		<-r.queries
		if errors.Is(err, taskqueue.ErrNoConfig) {
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errConfigQuery, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m.config, m.digest = c, s.ConfigDigest
	return c, nil
}

// RemovalWarning says what a scheduler that has been removed leaves in its buffer. It returns "" only if the buffer is
// known to be empty.
func (r *Reader) RemovalWarning(ctx context.Context, name string) string {
	const consequence = "nothing forwards them or warns of their retention until the scheduler is put back"
	b := Backlog{}
	schedulers, err := r.Read(ctx, name)
	if err != nil || !schedulers[0].Answered() {
		// The workflow is just ending, and a query that arrives in its last step may get no answer.
		schedulers, err = r.Read(ctx, name)
	}
	if err == nil {
		b = schedulers[0].Backlog
	}
	switch {
	case b.Known != nil && b.Messages > 0:
		return fmt.Sprintf("it is removed with messages in its buffer, %d now; %s", b.Messages, consequence)
	case b.Known == nil || len(b.Unreadable) > 0:
		return "it is removed, and its backlog is unknown; if messages wait, " + consequence
	default:
		return ""
	}
}

// FormerBufferWarning says what a scheduler would leave behind if it got another buffer now. It gives up soon, since the
// reason for the change may be that the buffer is gone.
func (r *Reader) FormerBufferWarning(ctx context.Context, next *config.Scheduler) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	schedulers, err := r.Read(ctx, next.Name)
	if err != nil || schedulers[0].Backlog.Known == nil {
		return ""
	}
	change := "it has another buffer now, and"
	r.mu.Lock()
	defer r.mu.Unlock()
	before, after := r.clients.Catalog.Buffer(r.memories[next.Name].config), r.clients.Catalog.Buffer(next)
	if schedulers[0].Backlog.Messages == 0 {
		if before.Type == after.Type && before.Topic == after.Topic && before.Group != after.Group {
			return "it has another group now; if that group is new, all that the topic still has may be sent again"
		}
		return ""
	}
	if before.Type == after.Type && before.Topic == after.Topic && before.Group == after.Group {
		change = "its buffer has another address now. If that is another cluster, it" // A change of protocol looks the same.
	}
	return fmt.Sprintf("%s leaves %s in the former one; to send them, add a scheduler that has the former source",
		change, Plural(schedulers[0].Backlog.Messages, "message"))
}

const (
	timelineBack  = 6 * time.Hour
	timelineAhead = 48 * time.Hour
)

// timeline returns the openings around now, and whether the last of them is carried on by the next. A stopped or failed
// scheduler has none. A scheduler that only lacks a worker keeps its openings.
func timeline(c *config.Scheduler, s Scheduler, now time.Time) (openings []forecast.Opening, staysOpen bool) {
	if s.State == workflows.StateStopped || s.State == StateFailed {
		return nil, false
	}
	// The past is listed apart. Otherwise what it has used of a quota would be taken off what is left a second time.
	for o := range forecast.Openings(c, s.Status, now.Add(-timelineBack)) {
		if o.Closes.After(now) {
			break
		}
		openings = append(openings, o)
	}
	for o := range forecast.Openings(c, s.Status, now) {
		if !o.Opens.Before(now.Add(timelineAhead)) {
			return openings, len(openings) > 0 && carriesOn(openings[len(openings)-1], o)
		}
		openings = append(openings, o)
	}
	return openings, false
}

func carriesOn(last, next forecast.Opening) bool {
	return last.Window == next.Window && last.Closes.Equal(next.Opens) && next.Quota == nil
}
