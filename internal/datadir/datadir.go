// Package datadir checks and copies the data folder of `run`, without linking the embedded Temporal.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// Database is the name of Temporal's database in the folder.
	Database = "temporal.db"
	// Store has the store's messages.
	Store = "store.db"
	// Counts has the rules' counts.
	Counts = "counts.db"
	// Format is the file that has the version of the folder's format.
	Format = "format"
	// neededRoom is more than one commit takes.
	neededRoom = 1 << 20
)

// InUse reports whether an embedded Temporal has been run in a folder.
func InUse(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, Database))
	return !errors.Is(err, fs.ErrNotExist)
}

// CheckDisk returns an error if Temporal could not store more in the data folder. Temporal itself still answers reads
// then, and only retries its writes.
//
// It writes a file, because a count of free blocks misses a quota, a lack of inodes, and a disk that has turned read-only.
// The file is removed before the system would flush it, so it does not wear the disk.
func CheckDisk(dir string) error {
	file, err := os.CreateTemp(dir, "room-*")
	if err == nil {
		_, err = file.Write(make([]byte, neededRoom))
		err = errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		if useReserve(dir) {
			return CheckDisk(dir)
		}
		return fmt.Errorf("the disk of the data folder %s is full, with under %d MiB left", dir, neededRoom>>20)
	case err != nil:
		return fmt.Errorf("the disk of the data folder %s cannot be written: %w", dir, err)
	default:
		return nil
	}
}
