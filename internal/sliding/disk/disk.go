// Package disk keeps the rules' counts in SQLite, in the data folder of a worker that is the only one.
package disk

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// A row's key is the two halves of sliding.Row's Log, and its ID: 24 bytes, big-endian.
const schema = `
CREATE TABLE IF NOT EXISTS counts (
	scheduler TEXT, key BLOB, copy INTEGER, at INTEGER, expires INTEGER, note BLOB, PRIMARY KEY (scheduler, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS counts_by_expiry ON counts (expires)`

// Counts is the file that has the counts of all schedulers. It is safe for concurrent use, and must be closed.
type Counts struct {
	path string

	mu sync.Mutex
	// db is nil until a journal is read. So a damaged file holds up only the schedulers that have rules.
	db *sql.DB
}

// In returns the counts of a data folder, which the caller must have locked.
func In(dataDir string) *Counts { return &Counts{path: filepath.Join(dataDir, datadir.Counts)} }

// open opens the file unless it is open, and creates it if there is none.
func (c *Counts) open() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db != nil {
		return nil
	}
	if err := datadir.CreatePrivate(c.path); err != nil { // It can have record_fields.
		return err
	}

	// With these settings a commit outlasts the process as soon as it is written, and the lane waits for no sync.
	db, err := datadir.OpenSQLite(c.path, "_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time.
	_, err = db.Exec(schema)
	if err == nil {
		_, err = db.Exec(`DELETE FROM counts WHERE expires <= ?`, time.Now().UnixMicro())
	}
	if err != nil {
		_ = db.Close()
		return err
	}
	c.db = db
	return nil
}

// Close syncs the file.
func (c *Counts) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return nil
	}
	return c.named(c.db.Close())
}

// Journal returns one scheduler's part of the file.
func (c *Counts) Journal(scheduler string) sliding.Journal {
	return &journal{Counts: c, scheduler: scheduler}
}

// named puts the file's path in front of an error that is not nil.
func (c *Counts) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.path, err)
}

type journal struct {
	*Counts
	scheduler string
	// written counts the rows that were written since expired ones were last removed.
	written int
}

func (j *journal) Rows() iter.Seq2[sliding.Row, error] {
	return func(yield func(sliding.Row, error) bool) {
		err := j.eachRow(func(row sliding.Row) bool { return yield(row, nil) })
		if err != nil {
			yield(sliding.Row{}, j.named(err))
		}
	}
}

func (j *journal) eachRow(yield func(sliding.Row) bool) error {
	if err := j.open(); err != nil {
		return err
	}
	rows, err := j.db.Query(`SELECT key, copy, at, expires, note FROM counts WHERE scheduler = ? AND expires > ? ORDER BY at`,
		j.scheduler, time.Now().UnixMicro())
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			row       sliding.Row
			key, note []byte
			copyID    int64
			hashes    [3]uint64
		)
		if err := rows.Scan(&key, &copyID, &row.At, &row.Expires, &note); err != nil {
			return err
		}
		if _, err := binary.Decode(key, binary.BigEndian, hashes[:]); err != nil {
			return fmt.Errorf("read a key: %w", err)
		}
		row.Log, row.ID = [2]uint64(hashes[:2]), hashes[2]
		row.Copy = uint64(copyID) //nolint:gosec // It is a hash, and SQLite's integers are signed.
		row.Note = string(note)
		if !yield(row) {
			return nil
		}
	}
	return rows.Err()
}

func (j *journal) Write(rows []sliding.Row) error {
	tx, err := j.db.Begin()
	if err != nil {
		return j.named(err)
	}
	err = errors.Join(j.put(tx, rows), j.removeExpired(tx))
	if err != nil {
		_ = tx.Rollback()
		return j.named(err)
	}
	return j.named(tx.Commit())
}

func (j *journal) put(tx *sql.Tx, rows []sliding.Row) error {
	// A row that removes another is stored like any, and has expired already.
	replace, err := tx.Prepare(`REPLACE INTO counts VALUES (?, ?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer replace.Close()
	for _, row := range rows {
		key, _ := binary.Append(nil, binary.BigEndian, []uint64{row.Log[0], row.Log[1], row.ID}) // It takes any integers.
		copyID := int64(row.Copy)                                                                //nolint:gosec // It is a hash, and SQLite's integers are signed.
		_, err = replace.Exec(j.scheduler, key, copyID, row.At, row.Expires, []byte(row.Note))
		if err != nil {
			return err
		}
	}
	j.written += len(rows)
	return nil
}

// removeExpired removes rows twice as fast as they are written. A calendar's day can end with a million, and removing
// those at once would stop the lanes.
func (j *journal) removeExpired(tx *sql.Tx) error {
	const batch = 256
	if j.written < batch {
		return nil
	}
	_, err := tx.Exec(`DELETE FROM counts WHERE (scheduler, key) IN (SELECT scheduler, key FROM counts WHERE expires <= ? LIMIT ?)`,
		time.Now().UnixMicro(), 2*j.written)
	j.written = 0
	return err
}
