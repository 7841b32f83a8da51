package driver

import (
	"cmp"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Lane identifies one of a scheduler's lanes.
type Lane struct {
	Config *config.Scheduler
	// Window is the id of the window that opens. It is empty if the lane does not forward, but prepares the buffer,
	// redrives or seeks.
	Window string
	// By is the signal that opened the lane, if one did. The lane then only borrows the window's limiter.
	By    string
	Index int
	// Prepared tells that the buffer has been prepared before.
	Prepared bool
}

// OpeningName is what an operator calls the lane's opening.
func (l Lane) OpeningName() string { return cmp.Or(l.By, l.Window) }
