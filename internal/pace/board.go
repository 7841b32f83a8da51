package pace

import (
	"context"
	_ "embed" // for the script
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Board is where the lanes of one scheduler leave notes for each other. It only stores them: all decisions are made
// in the lanes. It is safe for concurrent use.
type Board interface {
	// Exchange stores notes, each in place of any that has its name, and returns all notes that are still alive.
	// It is atomic. So of two lanes that exchange at once, at least one sees the other's notes.
	Exchange(ctx context.Context, notes []Note) ([]Note, error)
}

// Note is one entry of a Board.
type Note struct {
	Name, Text string
	// Life is how long the board keeps the note. Only the writer sets it.
	Life time.Duration
	// Age is how long ago the note was stored, by the board's own clock. Only the board sets it.
	Age time.Duration
}

// MemoryBoard is the Board for the lanes of one process. The zero value is ready.
type MemoryBoard struct {
	mu    sync.Mutex
	notes []Note
	at    time.Time // when the ages were last brought up to date
}

// Exchange implements Board.
func (m *MemoryBoard) Exchange(_ context.Context, notes []Note) ([]Note, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for i := range m.notes {
		m.notes[i].Age += now.Sub(m.at)
	}
	m.at = now
	m.notes = slices.DeleteFunc(m.notes, func(old Note) bool {
		return old.Age >= old.Life || slices.ContainsFunc(notes, func(n Note) bool { return n.Name == old.Name })
	})
	m.notes = append(m.notes, notes...)
	return slices.Clone(m.notes), nil
}

//go:embed board.lua
var boardSource string

var boardScript = redis.NewScript(boardSource)

// RedisBoard is the Board for lanes on several workers.
type RedisBoard struct {
	Client redis.Scripter
	Key    string
	// Address names the server in errors.
	Address string
}

const redisTimeout = time.Second

// Exchange implements Board.
func (r RedisBoard) Exchange(ctx context.Context, notes []Note) ([]Note, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	var args []string
	for _, n := range notes {
		args = append(args, n.Name, n.Text, strconv.FormatInt(n.Life.Milliseconds(), 10))
	}
	answer, err := boardScript.Run(ctx, r.Client, []string{r.Key}, args).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("Redis at %s: %w", r.Address, err) //nolint:staticcheck // Redis is a proper noun.
	}
	var all []Note
	for fields := range slices.Chunk(answer, 3) {
		age, err := time.ParseDuration(fields[2] + "ms")
		if err != nil {
			return nil, fmt.Errorf("read the answer for %s: %w", r.Key, err)
		}
		all = append(all, Note{Name: fields[0], Text: fields[1], Age: age})
	}
	return all, nil
}

const (
	// exchangePeriod is the longest that a lane goes on without learning what another lane has seen.
	exchangePeriod = 250 * time.Millisecond
	// claimValidity is how long after an exchange a lane may use the slots and the credit that it has claimed.
	claimValidity = 3 * time.Second
	longSend      = time.Minute + time.Second
)

// The name of each note on the board begins with one of these.
const (
	lanePrefix     = "lane/"
	throttlePrefix = "throttle/"
	readingPrefix  = "reading/"
)

// boardState is what a pacer knows from its last exchange.
type boardState struct {
	// lanes has the notes of all lanes, by their ids. It includes this lane, and lanes that have recently ended or died.
	lanes map[string]laneNote
	// claimsUntil is when this lane's claims lapse.
	claimsUntil time.Time
	boardErr    error
	// boardFailedAt is when an exchange last failed, or found that notes were lost.
	boardFailedAt time.Time
}

// laneNote is what a lane tells the others of itself.
//
// Slots and Credit are claims on something that the lanes share. A lane first writes its claim, and then uses only as
// much of it as the other lanes' claims leave room for. Exchanges are atomic, so two lanes cannot both take the last
// of it.
type laneNote struct {
	// Slots is how many sends the lane may have in flight.
	Slots int `json:"slots,omitempty"`
	// Credit is how many sends the lane may have begun, counted from its start.
	Credit int64 `json:"credit"`
	sendCounts
	Waiting   int   `json:"waiting,omitempty"`
	QuotaLeft int64 `json:"quota_left,omitempty"`
	// Gone is set if the lane has ended, or has been silent for too long.
	Gone bool `json:"gone,omitempty"`
}

func (p *Pacer) keepExchanging(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(exchangePeriod):
			p.exchange(ctx)
		case <-p.exchangeNow:
			p.exchange(ctx)
		}
	}
	p.mu.Lock()
	last := p.notesWith(laneNote{Credit: p.began, sendCounts: p.sends, Gone: true}, time.Now())
	p.mu.Unlock()
	_, _ = p.Board.Exchange(context.WithoutCancel(ctx), last) // If this fails, the lane's note lapses by itself.
}

// exchange writes the lane's notes to the board, and takes in those of the other lanes.
func (p *Pacer) exchange(ctx context.Context) {
	asked := time.Now()
	p.mu.Lock()
	own := laneNote{
		Slots: p.claimSlots(asked), Credit: p.claimCredit(asked),
		sendCounts: p.sends, Waiting: p.waiting, QuotaLeft: p.QuotaLeft,
	}
	notes := p.notesWith(own, asked)
	p.mu.Unlock()

	// The call is not cancelled, since it could then reach the board after the lane's last note.
	notes, err := p.Board.Exchange(context.WithoutCancel(ctx), notes)

	defer notify(p.changed)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boardErr = err
	if err != nil {
		p.boardFailedAt = time.Now()
		p.lanes = map[string]laneNote{p.id: own}
		return
	}
	before := p.lanes
	p.takeIn(notes, asked)
	for id, lane := range before {
		if _, kept := p.lanes[id]; !kept && !lane.Gone {
			p.boardFailedAt = time.Now() // The board has lost notes, as when a replica takes over.
		}
	}
	p.settleSlots(own.Slots, asked)
	p.settleCredit(own.Credit, time.Now())
	p.claimsUntil = asked.Add(claimValidity)
}

// notesWith returns the notes to write: the lane's own, its throttle, and its new readings.
func (p *Pacer) notesWith(own laneNote, now time.Time) []Note {
	// If this lane's worker dies, the target can work on its last sends until their timeout. The next lane waits that out,
	// but for a long timeout it goes by how long sends have taken.
	life := claimValidity + min(p.SendTimeout(), max(p.slowestSend, longSend))
	if p.boundsLag() {
		life += shortestReadingLife // A reading from before that time may not include them.
	}
	notes := []Note{newNote(lanePrefix+p.id, own, life)}
	if left := p.throttling.ResumeAt.Add(throttleLife).Sub(now); left > 0 {
		notes = append(notes, newNote(throttlePrefix+strconv.Itoa(p.Index), p.throttling.throttle, left))
	}
	for _, m := range p.monitors {
		if m.unshared {
			m.unshared = false
			m.latest.Age = now.Sub(m.readAt)
			notes = append(notes, newNote(readingPrefix+m.ID, m.latest, m.readingLife()+memoryLife))
		}
	}
	return notes
}

func newNote[T laneNote | throttle | readingNote](name string, content T, life time.Duration) Note {
	text, _ := json.Marshal(content) // This cannot fail, because every number in a note is finite.
	return Note{Name: name, Text: string(text), Life: life}
}

// decode returns the zero T for a note that it cannot read, which only another build could have written.
func decode[T laneNote | throttle | readingNote](n Note) (content T) {
	_ = json.Unmarshal([]byte(n.Text), &content)
	return content
}

// takeIn reads the board's answer to a call that began at asked.
func (p *Pacer) takeIn(notes []Note, asked time.Time) {
	p.lanes = make(map[string]laneNote)
	for _, n := range notes {
		if id, isLane := strings.CutPrefix(n.Name, lanePrefix); isLane {
			lane := decode[laneNote](n)
			lane.Gone = lane.Gone || n.Age > claimValidity
			p.lanes[id] = lane
		}
		if strings.HasPrefix(n.Name, throttlePrefix) && !p.SinkLimits.IsZero() {
			p.throttling.merge(decode[throttle](n))
		}
		for _, m := range p.monitors {
			if n.Name == readingPrefix+m.ID {
				m.adopt(decode[readingNote](n), asked.Add(-n.Age))
			}
		}
	}
}
