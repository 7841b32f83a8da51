package sliding

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/hex"
	"fmt"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed apply.lua
var applyText string

var applyScript = redis.NewScript(applyText)

// Redis is a Store that processes share. In a cluster, all keys of a namespace are in one hash slot.
type Redis struct {
	client  redis.Scripter
	prefix  string
	timeout time.Duration
}

// NewRedis returns a store whose keys begin with prefix. The timeout is for each script call, and 0 means 100 ms.
func NewRedis(client redis.Scripter, prefix string, timeout time.Duration) *Redis {
	return &Redis{client: client, prefix: prefix, timeout: cmp.Or(timeout, 100*time.Millisecond)}
}

// Redis serves nobody else while a script runs, so one call is kept to a few milliseconds of work. One unit of work
// is one window of one log. Returning entriesPerUnit entries takes about as long, and counts as another unit.
const unitsPerCall, entriesPerUnit = 128, 20

// Apply implements Store. After an error, the claims may have been applied or not.
func (r *Redis) Apply(ctx context.Context, op Op, claims []Claim) error {
	for len(claims) > 0 {
		n := claimsPerCall(op, claims)
		if err := r.call(ctx, op, claims[:n]); err != nil {
			return err
		}
		claims = claims[n:]
	}
	return nil
}

// claimsPerCall returns how many of the first claims go in one script call. It is at least 1.
func claimsPerCall(op Op, claims []Claim) int {
	units := 0
	for i, c := range claims {
		for _, l := range c.Logs {
			for _, w := range l.Windows {
				units += 1 + min(op.Detail, w.Threshold)/entriesPerUnit
			}
		}
		if units >= unitsPerCall {
			return i + 1
		}
	}
	return len(claims)
}

func (r *Redis) call(ctx context.Context, op Op, claims []Claim) error {
	keys, args := r.encode(op, claims)
	if len(keys) == 0 {
		return nil
	}
	values, err := r.run(ctx, applyScript, keys, args)
	if err == nil && op.Verb.Answers() {
		decode(values, claims)
	}
	return err
}

func (r *Redis) run(ctx context.Context, script *redis.Script, keys []string, args []any) ([]any, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	// By default a go-redis client ignores the context's deadline while it waits for an answer, so the call gets a goroutine.
	done := make(chan *redis.Cmd, 1)
	go func() { done <- script.Run(ctx, r.client, keys, args...) }()
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer from Redis within %s: %w", r.timeout, ctx.Err())
	case cmd := <-done:
		values, err := cmd.Slice()
		if err != nil {
			return nil, fmt.Errorf("ask Redis: %w", err)
		}
		return values, nil
	}
}

// encode builds the script's keys and arguments, in the layout that the top of apply.lua describes.
func (r *Redis) encode(op Op, claims []Claim) (keys []string, args []any) {
	type dated struct {
		*Shape
		at micros
	}
	var (
		numbers      = make(map[dated]int)
		shapes, rest []any
		clock        = time.Now().UnixMicro()
	)
	for _, c := range claims {
		var at micros
		if !c.At.IsZero() {
			at = c.At.UnixMicro()
		}
		if c.isCopy() {
			keys = append(keys, r.unconfirmedKeyOf(c))
		}
		rest = append(rest, memberOf(c), formerMemberOf(c), at, c.isCopy(), len(c.Logs))
		for _, l := range c.Logs {
			shape := dated{l.Shape, at}
			if numbers[shape] == 0 {
				numbers[shape] = len(numbers) + 1
				shapes = appendShape(shapes, l.Shape, cmp.Or(at, clock))
			}
			keys = append(keys, r.keyOf(l))
			rest = append(rest, numbers[shape])
		}
	}
	return keys, append(append([]any{int(op.Verb), op.Detail, op.Lead.Microseconds(), len(numbers)}, shapes...), rest...)
}

func appendShape(args []any, s *Shape, now micros) []any {
	args = append(args, s.Advisory, len(s.Windows))
	for _, w := range s.Windows {
		args = append(args, w.Threshold, w.Length.Microseconds())
		if w.Unit != 0 {
			// Redis has no time zones, so the boundaries are computed here. Its clock may be on the other side of
			// a midnight, so it also gets those of the previous unit and the next.
			args = append(args, w.boundary(now, -1), w.boundary(now, 0), w.boundary(now, 1), w.boundary(now, 2))
		}
	}
	return args
}

// keyOf returns a log's Redis key. The fields' values are hashed, so that the key is short and does not show them.
func (r *Redis) keyOf(l Log) string {
	sum := sha256.Sum256(l.appendIdentity(make([]byte, 0, 256)))
	return KeyPrefix(r.prefix, l.Namespace) + hex.EncodeToString(sum[:16])
}

// unconfirmedKeyOf returns the Redis key that points to an event's unconfirmed copy. It is the same for all copies.
// It depends on the first log too, because one event can be checked against several sets of rules in one namespace.
func (r *Redis) unconfirmedKeyOf(c Claim) string {
	sum := sha256.Sum256(c.Logs[0].appendIdentity(appendPart(make([]byte, 0, 256), c.ID)))
	return KeyPrefix(r.prefix, c.Logs[0].Namespace) + "unconfirmed:" + hex.EncodeToString(sum[:16])
}

// KeyPrefix returns how the keys of a namespace begin. On a cluster, it also decides their shard.
func KeyPrefix(prefix, namespace string) string {
	return prefix + "rules:{" + url.QueryEscape(namespace) + "}:"
}

const idBytes = 12

// memberOf returns an event's member in the sorted sets: a hashed ID and then the note. An event with no ID gets a
// random one here and not in the script, so that it is not counted twice if the Redis client retries the call.
func memberOf(c Claim) string {
	var id [sha256.Size]byte
	switch {
	case c.ID == "":
		_, _ = rand.Read(id[:idBytes]) // It never fails.
	case c.Copy == "":
		id = sha256.Sum256([]byte(c.ID))
	default:
		id = sha256.Sum256(appendPart(appendPart(nil, c.ID), c.Copy))
	}
	return string(id[:idBytes]) + c.Note
}

func formerMemberOf(c Claim) string {
	if c.FormerID == "" {
		return ""
	}
	return memberOf(Claim{ID: c.FormerID, Note: c.Note})
}

// decode fills in the claims' answers from the script's reply.
func decode(values []any, claims []Claim) {
	next := func() (value any) {
		value, values = values[0], values[1:]
		return value
	}
	for i := range claims {
		c := &claims[i]
		c.Readings = c.Readings[:0]
		for _, l := range c.Logs {
			for range l.Windows {
				count := next().(int64)
				wait := next().(int64)
				r := Reading{Count: int(count), Wait: time.Duration(wait) * time.Microsecond}
				if r.Wait < 0 {
					r.Wait = Never
				}
				for range next().(int64) {
					r.Entries = append(r.Entries, Entry{Note: next().(string)[idBytes:], At: time.UnixMicro(next().(int64))})
				}
				c.Readings = append(c.Readings, r)
			}
		}
		c.Repeated = next().(int64) == 1
	}
}
