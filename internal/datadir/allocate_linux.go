package datadir

import (
	"os"

	"golang.org/x/sys/unix"
)

// Allocate sets blocks of the disk aside for a part of a file, which may be past its end. The file's size stays as it is.
func Allocate(file *os.File, offset, length int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
