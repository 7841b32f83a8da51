//go:build !linux

package datadir

import (
	"errors"
	"os"
)

// Allocate works only on Linux.
func Allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
