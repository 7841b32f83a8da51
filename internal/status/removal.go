package status

import (
	"context"
	"fmt"
)

// RemovalWarning says what a scheduler that has been removed leaves in its buffer. It returns "" only if the buffer is
// known to be empty.
func (r *Reader) RemovalWarning(ctx context.Context, name string) string {
	const consequence = "nothing forwards them or warns of their retention until the scheduler is put back"
	b := Backlog{}
	schedulers, err := r.Read(ctx, name)
	if err != nil || schedulers[0].Generation == 0 {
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
