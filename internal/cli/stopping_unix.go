//go:build unix

package cli

import (
	"os/signal"
	"syscall"
)

// allowBackgroundRead makes a read of the terminal from a background job fail. By default it would
// freeze the whole process.
func allowBackgroundRead() { signal.Ignore(syscall.SIGTTIN) }
