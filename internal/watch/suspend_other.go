//go:build !unix

package watch

import "os"

func notifyJobControl(_, _ chan<- os.Signal) {}

func suspend() {}
