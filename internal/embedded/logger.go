//go:build !slim

package embedded

import (
	"errors"
	"fmt"

	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
)

// fatalLogger discards Temporal's log, and keeps its first fatal error. Temporal reports some failures in no other way,
// such as a port that it cannot listen on.
type fatalLogger struct {
	log.Logger

	first chan error
}

func newFatalLogger() fatalLogger {
	return fatalLogger{Logger: log.NewNoopLogger(), first: make(chan error, 1)}
}

// With implements log.WithLogger. Without it, Temporal would copy its tags for every discarded line.
func (l fatalLogger) With(...tag.Tag) log.Logger { return l }

// Fatal does not exit, since Temporal also calls it for background jobs that BufferBridge can do without.
func (l fatalLogger) Fatal(message string, tags ...tag.Tag) {
	select {
	case l.first <- errorOf(message, tags):
	default:
	}
}

// fatal returns the error that was kept, or nil.
func (l fatalLogger) fatal() error {
	select {
	case err := <-l.first:
		return err
	default:
		return nil
	}
}

// errorOf turns a log entry into an error. If one of the entry's tags holds an error, the result wraps it.
func errorOf(message string, tags []tag.Tag) error {
	for _, t := range tags {
		zapTag, _ := t.(tag.ZapTag)
		if cause, ok := zapTag.Field().Interface.(error); ok {
			return fmt.Errorf("%s: %w", message, cause)
		}
	}
	return errors.New(message)
}
