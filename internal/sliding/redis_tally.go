package sliding

import (
	"context"
	_ "embed" // for the script
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed tally.lua
var tallyText string

var tallyScript = redis.NewScript(tallyText)

// Draw implements Store. After an error, the events may have been added or not.
func (r *Redis) Draw(ctx context.Context, d *Draw) error {
	var since micros
	if !d.Since.IsZero() {
		since = d.Since.UnixMicro()
	}
	keys, args := r.encodeTallies("draw", d.Tallies)
	args = append(args, d.Taker, since, placeLife.Microseconds())
	for _, event := range d.Events {
		for _, amount := range event {
			args = append(args, amount)
		}
	}
	values, err := r.run(ctx, tallyScript, keys, args)
	if err != nil {
		return err
	}
	number := func(i int) int64 { return values[i].(int64) }
	d.Admitted = int(number(0))
	d.At = time.UnixMicro(number(1))
	d.Since = time.Time{}
	if number(2) != 0 {
		d.Since = time.UnixMicro(number(2))
	}
	d.Levels = nil
	for i := 3; i < len(values); i += 2 {
		d.Levels = append(d.Levels, Level{Used: number(i), Wait: time.Duration(number(i+1)) * time.Microsecond})
	}
	return nil
}

// Correct implements Store.
func (r *Redis) Correct(ctx context.Context, c Correction) error {
	keys, args := r.encodeTallies("correct", c.Tallies)
	args = append(args, c.At.UnixMicro())
	for _, change := range c.Changes {
		args = append(args, change)
	}
	_, err := r.run(ctx, tallyScript, keys, args)
	return err
}

// encodeTallies returns the script's keys and its first arguments, in the layout that the top of tally.lua describes.
func (r *Redis) encodeTallies(verb string, tallies []Tally) (keys []string, args []any) {
	args = append(args, verb)
	for _, t := range tallies {
		key := r.keyOf(t.log())
		keys = append(keys, key+":slices", key+":line")
		args = append(args, t.Length.Microseconds(), t.sliceWidth(), t.Limit)
	}
	return keys, args
}
