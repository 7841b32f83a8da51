package activities

import (
	"context"
	"errors"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// SeekInput names a buffer, and the position from which its consumer group is to continue.
type SeekInput struct {
	// Config has no windows.
	Config *config.Scheduler `json:"config"`
	To     broker.Position   `json:"to"`
}

// SeekResult lists the positions that a seek moved, or says why it moved none.
type SeekResult struct {
	Moves   []broker.Move `json:"moves,omitempty"`
	Failure string        `json:"failure,omitempty"`
}

// seek makes one attempt, since an operator is waiting for its outcome.
func (a activities) seek(ctx context.Context, in SeekInput) (result SeekResult, _ error) {
	run := a.newRun(ctx, driver.Lane{Config: in.Config}, 0)
	run.supervise(ctx, func(ctx context.Context) {
		var err error
		result.Moves, err = a.movePosition(ctx, run, in.To)
		if err != nil {
			result.Failure = err.Error()
		}
		run.log.Info("seek ended", "partitions", len(result.Moves), "error", err)
	})
	return result, nil
}

func (a activities) movePosition(ctx context.Context, run *activityRun, to broker.Position) ([]broker.Move, error) {
	ends, err := a.connector.Ends(ctx, run.Lane)
	if err != nil {
		return nil, err
	}
	defer ends.Close()
	if ends.Seeker == nil {
		return nil, errors.New("this type of buffer cannot seek; a Kafka buffer can")
	}
	return ends.Seeker.Seek(ctx, to)
}
