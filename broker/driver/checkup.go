package driver

import (
	"context"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Checkup is what doctor gives to the drivers of one scheduler. They add their findings to its report. They must not
// receive or send a message, or create anything.
type Checkup struct {
	*check.Report
	Config *config.Scheduler
	// Prepared tells that the scheduler runs, and has prepared its buffer.
	Prepared bool
	// ReadBacklog reads the backlog, whichever type the buffer has.
	ReadBacklog func(context.Context) (backlog.Measurement, error)
	// CheckBacklog adds the backlog and its forecast to the report. CheckSource calls it once the buffer has answered.
	CheckBacklog func(context.Context)
	// UsesLogin is set by a driver whose end logs in. Doctor then notes that permissions are not checked.
	UsesLogin bool
}

// MissingSecret reports that a topic cannot be checked, because of an error from reading its secrets. The role is
// "buffer", "target" or that of a topic beside the buffer.
func (c *Checkup) MissingSecret(role string, err error) {
	c.Fail(role+" credentials", err.Error(), check.MissingSecretFix)
	c.Skip(role+" topic", "a secret is missing", "")
}
