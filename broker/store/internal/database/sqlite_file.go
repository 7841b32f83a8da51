package database

import (
	"errors"
	"os"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

// headroom is set aside for the write-ahead log, and again past the end of the database. Removing messages then needs no
// new block, and goes on even while another program takes every one that is free.
const headroom = 32 << 20

// sqliteFile watches the file of an open database. Only the writer uses it.
type sqliteFile struct {
	// file must be closed after SQLite's connections, since closing it drops their locks.
	file *os.File
	info os.FileInfo
	// allocatedAt is the size that the file had when it last got its headroom.
	allocatedAt int64
}

func openSQLiteFile(path string) (*sqliteFile, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600) // SQLite would let everyone read it.
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &sqliteFile{file: file, info: info}, nil
}

// prepare is called before each write.
func (f *sqliteFile) prepare(disk *datadir.Room) error {
	// SQLite would go on writing to a file that has been deleted, and the commits would be gone with the process.
	now, err := os.Stat(f.file.Name())
	if err != nil || !os.SameFile(now, f.info) {
		return errors.New("the file has been deleted, moved or replaced while it was open: put it back, or restart")
	}
	if now.Size() == f.allocatedAt || disk.Check(datadir.RoomToAdd) != nil {
		return nil
	}
	log, err := os.OpenFile(f.file.Name()+"-wal", os.O_RDWR, 0)
	if err != nil {
		return nil // The first write makes it.
	}
	defer log.Close()
	f.allocatedAt = now.Size()
	_ = errors.Join(datadir.Allocate(log, 0, headroom), datadir.Allocate(f.file, now.Size(), headroom)) // Not every file system can.
	return nil
}
