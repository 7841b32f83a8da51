package apilimit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

// Source has the text of rules. It is read every second, one call at a time.
type Source interface {
	Read(ctx context.Context) ([]byte, error)
}

// SourceFunc makes a Source of a function.
type SourceFunc func(ctx context.Context) ([]byte, error)

// Read calls f.
func (f SourceFunc) Read(ctx context.Context) ([]byte, error) { return f(ctx) }

// File is the Source for the file at path. An empty file is an error, as it may be one that is being saved.
func File(path string) Source {
	return SourceFunc(func(context.Context) ([]byte, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		text, err := io.ReadAll(io.LimitReader(file, MaxTextBytes+1))
		if err == nil && len(bytes.TrimSpace(text)) == 0 {
			return nil, fmt.Errorf("%s is empty: for no limits, write configs: [] in it", path)
		}
		return text, err
	})
}

const (
	readPeriod  = time.Second
	readTimeout = 5 * time.Second
)

// Follow takes the rules from a source, and returns the error if it cannot. Otherwise it goes on doing so
// in the background until ctx ends. From then on, a source that fails or has bad rules leaves the last good
// ones in force, and onError, unless nil, hears of each new fault.
//
// A change is taken once it has been read twice, so that a file is not caught half written.
func (l *Limiter) Follow(ctx context.Context, source Source, parse Parser, onError func(error)) error {
	f := &follower{limiter: l, source: source, parse: parse}
	text, err := f.read(ctx)
	if err == nil {
		err = f.take(text)
	}
	if err == nil {
		go f.follow(ctx, onError)
	}
	return err
}

type follower struct {
	limiter *Limiter
	source  Source
	parse   Parser
	taken   []byte // whether it was good or not
}

func (f *follower) read(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	text, err := f.source.Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the API rules: %w", err)
	}
	return text, nil
}

func (f *follower) take(text []byte) error {
	f.taken = text
	rules, err := f.parse(text)
	if err == nil {
		err = f.limiter.Update(rules)
	}
	if err != nil {
		return fmt.Errorf("bad API rules: %w", err)
	}
	return nil
}

func (f *follower) follow(ctx context.Context, onError func(error)) {
	last, lastFault := f.taken, ""
	for ticks := time.Tick(readPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		text, err := f.read(ctx)
		if err == nil {
			if bytes.Equal(text, last) && !bytes.Equal(text, f.taken) {
				err = f.take(text)
			}
			last, lastFault = text, ""
		}
		if err != nil && err.Error() != lastFault && ctx.Err() == nil && onError != nil {
			lastFault = err.Error()
			onError(err)
		}
	}
}
