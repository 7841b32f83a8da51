package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// RoomToAdd is the room on the disk below which no message is added. What is left is for Temporal, and for the
	// writes that remove messages.
	RoomToAdd = 64 << 20
	// RoomToMove is the same for a copy whose original is about to be removed. Refusing that would free nothing.
	RoomToMove = 4 << 20
	// The reserve is a file that holds room for those writes, in case another program fills the disk.
	reserveName  = "reserve"
	reserveBytes = 16 << 20
)

// Room watches the free space on a data folder's disk. It is safe for concurrent use.
type Room struct {
	dir string

	mu         sync.Mutex
	reservedAt time.Time
}

// RoomIn returns the Room of a data folder.
func RoomIn(dir string) *Room { return &Room{dir: dir} }

// Check returns an error if the disk has fewer bytes free than least.
func (r *Room) Check(least uint64) error {
	free, err := freeBytes(r.dir)
	switch {
	case err != nil:
		return nil //nolint:nilerr // Some file systems do not tell. A write then finds out.
	case free < RoomToMove && useReserve(r.dir):
		return r.Check(least)
	case free < least:
		return fmt.Errorf("it has under %d MiB left", least>>20)
	default:
		return nil
	}
}

// KeepReserve makes the reserve if it is missing, and if that leaves enough room.
func (r *Room) KeepReserve() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.reservedAt) < time.Minute {
		return
	}
	r.reservedAt = time.Now()
	path := filepath.Join(r.dir, reserveName)
	info, err := os.Stat(path)
	if err == nil && info.Size() == reserveBytes {
		return
	}
	if free, err := freeBytes(r.dir); err == nil && free > RoomToAdd+reserveBytes {
		_ = os.WriteFile(path, make([]byte, reserveBytes), 0o600) // It is tried again in a minute.
	}
}

// UseReserve gives the reserve's room to the disk.
func (r *Room) UseReserve() { useReserve(r.dir) }

// useReserve reports whether there was one.
func useReserve(dir string) bool { return os.Remove(filepath.Join(dir, reserveName)) == nil }
