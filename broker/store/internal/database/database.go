// Package database runs one SQL on SQLite and on PostgreSQL. It knows nothing of messages.
//
// The SQL is what both understand, with parameters written $1. Each database also translates these:
//
//	each($1)       a table whose one column, value, has the items of an []int64
//	ids(SELECT …)  the same of a query for id, which may refer to the tables before it. It has no brackets of its own
//	now_ms()       the database's clock, in Unix milliseconds
//	FOR UPDATE     locks the rows that are read
//	WITHOUT ROWID  ends a table whose primary key has several columns
package database

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"
)

// ErrDiskFull marks a write that failed, or that was not tried, for lack of room on the disk.
var ErrDiskFull = errors.New("the disk is full")

// fullFor is how long after a write has failed for lack of room that Room says so.
const fullFor = 5 * time.Second

var (
	eachMacro = regexp.MustCompile(`each\((\$\d+)\)`)
	idsMacro  = regexp.MustCompile(`ids\((SELECT [^()]*)\)`)
)

// engine is what differs between the databases.
type engine interface {
	// read lends a connection on which each statement stands alone.
	read(ctx context.Context, use func(conn) error) error
	// write lends a connection inside a transaction. It commits unless use fails, and returns once that is on disk.
	write(ctx context.Context, use func(conn) error) error
	// hasSchema reports whether prepareSchema has ever been committed.
	hasSchema(tx *Tx) bool
	// prepareSchema makes other migrations wait for this transaction, and makes a place for the tables.
	prepareSchema(tx *Tx)
	// room returns an error if the disk has fewer bytes free than least.
	room(least uint64) error
	syncs(tx *Tx) bool
	close() error
}

// conn translates and runs statements. It may put off an exec until the next query, or until the commit.
type conn interface {
	exec(sql string, args []any) error
	query(sql string, args, into []any, each func()) error
}

// DB is an open database. It is safe for concurrent use.
type DB struct {
	// Name says where the database is. It has no secret.
	Name string

	engine engine
	// fullAt is when a write last failed for lack of room.
	fullAt atomic.Pointer[time.Time]
}

// Read runs queries. They need not see the database at the same moment.
func (db *DB) Read(ctx context.Context, queries func(*Tx)) error {
	return db.named(db.engine.read(ctx, inTx(queries)))
}

// Write runs statements in a transaction, and returns once that is on disk. After an error, the transaction may still
// have been committed. The function is called again if its transaction gave up waiting for a lock.
func (db *DB) Write(ctx context.Context, statements func(*Tx)) error {
	err := db.engine.write(ctx, inTx(statements))
	if errors.Is(err, ErrDiskFull) {
		db.fullAt.Store(new(time.Now()))
	}
	return db.named(err)
}

// Room returns ErrDiskFull if the disk is known to have fewer bytes free than least.
func (db *DB) Room(least uint64) error {
	if at := db.fullAt.Load(); at != nil && time.Since(*at) < fullFor {
		return db.named(ErrDiskFull)
	}
	return db.named(db.engine.room(least))
}

// Syncs reports whether the database is set to put each commit on disk.
func (db *DB) Syncs(ctx context.Context) (syncs bool, err error) {
	err = db.Read(ctx, func(tx *Tx) { syncs = db.engine.syncs(tx) })
	return syncs, err
}

// Close waits for the calls in progress.
func (db *DB) Close() error { return db.named(db.engine.close()) }

func (db *DB) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", db.Name, err)
}

// Tx runs statements until one fails. The later ones then do nothing, and Read or Write returns that error. So the code
// between statements needs no checks, as long as it acts on its results only after Read or Write has succeeded.
type Tx struct {
	conn conn
	err  error
}

func inTx(statements func(*Tx)) func(conn) error {
	return func(c conn) error {
		tx := Tx{conn: c}
		statements(&tx)
		return tx.err
	}
}

// Fail ends the transaction with an error, unless it has one already.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Failed reports whether a statement has failed.
func (tx *Tx) Failed() bool { return tx.err != nil }

// Exec runs a statement that returns no rows.
func (tx *Tx) Exec(sql string, args ...any) {
	if tx.err == nil {
		tx.err = tx.conn.exec(sql, args)
	}
}

// Query returns a statement that One or Each will run.
func (tx *Tx) Query(sql string, args ...any) Query { return Query{tx, sql, args} }

// Query is a statement that returns rows.
type Query struct {
	tx   *Tx
	sql  string
	args []any
}

// Each scans each row into the pointers, and then calls visit. That must not use the Tx.
func (q Query) Each(visit func(), into ...any) {
	if q.tx.err == nil {
		q.tx.err = q.tx.conn.query(q.sql, q.args, into, visit)
	}
}

// One scans the only row into the pointers, and reports whether there was one.
func (q Query) One(into ...any) (found bool) {
	q.Each(func() { found = true }, into...)
	return found
}

// Integers returns the only column.
func (q Query) Integers() (all []int64) {
	var n int64
	q.Each(func() { all = append(all, n) }, &n)
	return all
}
