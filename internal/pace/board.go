package pace

import (
	"context"
	_ "embed" // for the script
	"fmt"
	"slices"
	"strconv"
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
