package database

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

const (
	sqliteReaders = 3
	// sqliteSettings apply to each connection. With synchronous(full), each commit syncs the write-ahead log.
	sqliteSettings = "_pragma=busy_timeout(5000)&_pragma=synchronous(full)&_pragma=fullfsync(on)&_pragma=temp_store(memory)"
	// keptFreePages is how many free pages stay in the file for the next rows. The others go back to the disk.
	keptFreePages = 2048

	// These are SQLite's codes for a full disk, and for a write that the system refuses, as it does past a quota.
	codeFull       = 13
	codeWriteError = 778
)

// writerSettings are run in this order, since the first two take effect only in a new file.
var writerSettings = []string{
	`PRAGMA page_size = 8192`,
	`PRAGMA auto_vacuum = incremental`,
	`PRAGMA cache_size = -16384`,
	`PRAGMA wal_autocheckpoint = 2048`,
	`PRAGMA journal_size_limit = 33554432`,
}

// OpenSQLite opens a database in the data folder, and creates its file if there is none.
func OpenSQLite(path string) (*DB, error) {
	s := &sqlite{disk: datadir.RoomIn(filepath.Dir(path)), writer: make(chan *session, 1), readers: make(chan *session, sqliteReaders)}
	s.turnstile = flock.New(path + "-turnstile")
	db := &DB{Name: path, engine: s}
	if err := s.open(path); err != nil {
		return nil, db.named(err)
	}
	return db, nil
}

type sqlite struct {
	db   *sql.DB
	disk *datadir.Room
	file *sqliteFile
	// turnstile is held while a writer waits for the database. See inTurn.
	turnstile *flock.Flock
	// These have the connections that are free. SQLite has one writer at a time.
	writer, readers chan *session
}

func (s *sqlite) open(path string) (err error) {
	s.file, err = openSQLiteFile(path)
	if err != nil {
		return err
	}
	s.db, err = datadir.OpenSQLite(path, sqliteSettings)
	if err != nil {
		return errors.Join(err, s.file.file.Close())
	}
	s.writer <- &session{db: s.db}
	for range sqliteReaders {
		s.readers <- &session{db: s.db}
	}
	err = borrow(context.Background(), s.writer, inTx(func(tx *Tx) { s.inTurn(context.Background(), tx, setUpWriter) }))
	if err != nil {
		return errors.Join(err, s.close())
	}
	return nil
}

func setUpWriter(tx *Tx) {
	for _, setting := range writerSettings {
		tx.Exec(setting)
	}
	var mode string
	tx.Query(`PRAGMA journal_mode = wal`).One(&mode)
	if mode != "wal" { // SQLite answers with the mode in force, and not with an error.
		tx.Fail(errors.New("it cannot have a write-ahead log: give a --data-dir on a local disk"))
	}
}

func borrow(ctx context.Context, pool chan *session, use func(conn) error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case free := <-pool:
		defer func() { pool <- free }()
		return use(free)
	}
}

func (s *sqlite) read(ctx context.Context, use func(conn) error) error {
	return borrow(ctx, s.readers, use)
}

func (s *sqlite) write(ctx context.Context, use func(conn) error) error {
	err := borrow(ctx, s.writer, func(c conn) error {
		if err := s.file.prepare(s.disk); err != nil {
			return err
		}
		tx := Tx{conn: c}
		s.inTurn(ctx, &tx, func(tx *Tx) { tx.Exec(`BEGIN IMMEDIATE`) })
		if tx.err == nil {
			tx.err = use(c)
		}
		shrink(&tx)
		tx.Exec(`COMMIT`)
		if tx.err != nil {
			_ = c.exec(`ROLLBACK`, nil) // It fails if SQLite has rolled back by itself.
		}
		return tx.err
	})
	var coded interface{ Code() int }
	if errors.As(err, &coded) && (coded.Code() == codeFull || coded.Code() == codeWriteError) {
		s.disk.UseReserve()
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	s.disk.KeepReserve()
	return err
}

// inTurn runs statements that lock the database, and lets processes take turns at that.
// A writer that finds the database locked only looks again now and then, and would never get in between the
// transactions of a busy `run`. So it holds the turnstile meanwhile, which keeps `run` from its next one.
func (s *sqlite) inTurn(ctx context.Context, tx *Tx, lock func(*Tx)) {
	if _, err := s.turnstile.TryLockContext(ctx, time.Millisecond); err != nil {
		tx.Fail(fmt.Errorf("cannot get a turn to write: %w", err))
		return
	}
	lock(tx)
	tx.Fail(s.turnstile.Unlock())
}

// shrink gives free pages back to the disk, a bounded number at a time.
func shrink(tx *Tx) {
	var free int
	tx.Query(`PRAGMA freelist_count`).One(&free)
	if free > keptFreePages {
		tx.Exec(`PRAGMA incremental_vacuum(1024)`)
	}
}

func (*sqlite) hasSchema(tx *Tx) bool {
	return tx.Query(`SELECT 1 FROM sqlite_schema WHERE name = 'schema_versions'`).One(new(int))
}

// prepareSchema has nothing to do, since a transaction locks the whole file.
func (*sqlite) prepareSchema(*Tx) {}

func (s *sqlite) room(least uint64) error {
	if err := s.disk.Check(least); err != nil {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return nil
}

func (*sqlite) syncs(tx *Tx) bool {
	const full = 2
	var level int
	tx.Query(`PRAGMA synchronous`).One(&level)
	return level >= full
}

func (s *sqlite) close() error {
	var errs []error
	for _, pool := range []chan *session{s.readers, s.writer} {
		closed := make([]*session, cap(pool))
		for i := range closed {
			closed[i] = <-pool
			errs = append(errs, closed[i].close())
		}
		defer func() {
			for _, session := range closed {
				pool <- session // A later call then fails, where it would wait for ever.
			}
		}()
	}
	errs = append(errs, s.db.Close())
	_ = s.file.file.Close() // Nothing was written through it, and close may be called twice.
	return errors.Join(errs...)
}

// session is one connection with its prepared statements. It connects for its first statement. Its calls take no
// context, since the driver would start a goroutine for each.
type session struct {
	db       *sql.DB
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

var sqliteWords = strings.NewReplacer(
	"now_ms()", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
	" FOR UPDATE", "",
	"BIGINT", "INTEGER", // Only with this spelling is a primary key the row's own id.
	"BYTEA", "BLOB",
)

func (s *session) prepare(text string) (statement *sql.Stmt, err error) {
	if s.conn == nil {
		s.conn, err = s.db.Conn(context.Background())
		if err != nil {
			return nil, err
		}
		s.prepared = make(map[string]*sql.Stmt)
	}
	if s.prepared[text] == nil {
		translated := idsMacro.ReplaceAllString(text, "json_each((SELECT json_group_array(id) FROM ($1)))")
		translated = sqliteWords.Replace(eachMacro.ReplaceAllString(translated, "(SELECT value FROM json_each($1))"))
		s.prepared[text], err = s.conn.PrepareContext(context.Background(), translated)
	}
	return s.prepared[text], err
}

// listsAsJSON changes each list into the text that json_each reads.
func listsAsJSON(args []any) []any {
	for i, arg := range args {
		if list, ok := arg.([]int64); ok {
			text, _ := json.Marshal(append([]int64{}, list...)) // Any list of numbers can be encoded.
			args[i] = string(text)
		}
	}
	return args
}

func (s *session) exec(text string, args []any) error {
	statement, err := s.prepare(text)
	if err == nil {
		_, err = statement.Exec(listsAsJSON(args)...)
	}
	return err
}

func (s *session) query(text string, args, into []any, each func()) error {
	statement, err := s.prepare(text)
	if err != nil {
		return err
	}
	rows, err := statement.Query(listsAsJSON(args)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

func (s *session) close() error {
	if s.conn == nil {
		return nil
	}
	for _, statement := range s.prepared {
		if statement != nil {
			_ = statement.Close() // Closing the connection reports what matters.
		}
	}
	err := s.conn.Close()
	s.conn = nil
	return err
}
