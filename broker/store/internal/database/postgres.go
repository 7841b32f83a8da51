package database

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// sessionSettings go in the startup message, and not in a SET. A pooler that shares sessions between clients would
// silently lose a SET.
var sessionSettings = map[string]string{
	"application_name":              "bufferbridge",
	"search_path":                   "bufferbridge",
	"synchronous_commit":            "on",
	"default_transaction_isolation": "read committed",
	"lock_timeout":                  "2s",
	// This ends a frozen process's transaction even if it has another user, whom endFrozenSessions may not touch.
	"idle_in_transaction_session_timeout": "6s",
	// A queue goes from no rows to millions faster than its statistics follow. Every statement is written for an index,
	// so the other plans are ruled out.
	"enable_seqscan":    "off",
	"enable_bitmapscan": "off",
	"enable_hashjoin":   "off",
	"enable_mergejoin":  "off",
	"jit":               "off",
	"plan_cache_mode":   "force_generic_plan",
}

const (
	connectTimeout = 5 * time.Second

	codeDiskFull    = "53100"
	codeLockTimeout = "55P03"
)

// OpenPostgres returns the database that a URL names, and does not connect.
func OpenPostgres(url string) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // Its text may have the password.
		return nil, errors.New("it is not a URL such as postgres://user:password@host:5432/database; escape any @, / or # in the password")
	}
	server := config.ConnConfig
	maps.Copy(server.RuntimeParams, sessionSettings)
	if server.ConnectTimeout == 0 {
		server.ConnectTimeout = connectTimeout
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))
	return &DB{Name: fmt.Sprintf("PostgreSQL at %s/%s", address, server.Database), engine: &postgres{pool: pool}}, nil
}

type postgres struct {
	pool *pgxpool.Pool
	// translated has each statement by its original text.
	translated sync.Map
}

func (p *postgres) read(ctx context.Context, use func(conn) error) error {
	return p.pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return use(&pipeline{ctx: ctx, postgres: p, conn: c}) })
}

func (p *postgres) write(ctx context.Context, use func(conn) error) error {
	for {
		err := p.transact(ctx, use)
		failure, _ := errors.AsType[*pgconn.PgError](err)
		switch {
		case failure != nil && failure.Code == codeLockTimeout:
			p.endFrozenSessions(ctx)
		case failure != nil && failure.Code == codeDiskFull:
			return fmt.Errorf("%w: %w", ErrDiskFull, err)
		default:
			return err
		}
	}
}

// transact needs no rollback, because the pool closes a connection that comes back inside a transaction.
func (p *postgres) transact(ctx context.Context, use func(conn) error) error {
	return p.pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error {
		statements := &pipeline{ctx: ctx, postgres: p, conn: c}
		statements.batch.Queue("BEGIN")
		if err := use(statements); err != nil {
			return err
		}
		statements.batch.Queue("COMMIT")
		return statements.flush()
	})
}

// endFrozenSessions rolls back the transactions of processes that have stopped in the middle of one. Their locks would
// hold up all the others. PostgreSQL's own timeout for that misses a client that stops halfway through a request.
func (p *postgres) endFrozenSessions(ctx context.Context) {
	// After an error, the next lock timeout leads here again.
	_, _ = p.pool.Exec(ctx, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = 'bufferbridge' AND datname = current_database() AND usename = current_user
			AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND query_start < now() - interval '1.5s'`)
}

func (*postgres) hasSchema(tx *Tx) (exists bool) {
	tx.Query(`SELECT to_regclass('schema_versions') IS NOT NULL`).One(&exists)
	return exists
}

func (*postgres) prepareSchema(tx *Tx) {
	var exists bool
	tx.Exec(`SELECT pg_advisory_xact_lock(hashtext('bufferbridge'))`)
	tx.Query(`SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'bufferbridge')`).One(&exists)
	if !exists { // IF NOT EXISTS would need the right to create one, even if an administrator has done it.
		tx.Exec(`CREATE SCHEMA bufferbridge`)
	}
}

// room is always nil, since a client cannot see the server's disk.
func (*postgres) room(uint64) error { return nil }

func (*postgres) syncs(tx *Tx) (on bool) {
	tx.Query(`SELECT current_setting('fsync')::boolean`).One(&on)
	return on
}

func (p *postgres) close() error {
	p.pool.Close()
	return nil
}

var postgresWords = strings.NewReplacer("now_ms()", "(extract(epoch FROM clock_timestamp()) * 1000)::bigint", " WITHOUT ROWID", "")

// vacuumOften is for every table. By default PostgreSQL waits until a fifth of the rows are dead, and until then each
// read from the front of a queue steps over them.
const vacuumOften = " WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000)"

func (p *postgres) translate(sql string) string {
	if known, ok := p.translated.Load(sql); ok {
		return known.(string)
	}
	text := idsMacro.ReplaceAllString(sql, "LATERAL (SELECT id AS value FROM ($1) AS ids)")
	text = postgresWords.Replace(eachMacro.ReplaceAllString(text, "(SELECT unnest($1::bigint[]) AS value)"))
	if strings.HasPrefix(text, "CREATE TABLE") {
		text += vacuumOften
	}
	p.translated.Store(sql, text)
	return text
}

// pipeline sends the statements that return no rows together with the next query, which saves their round trips.
type pipeline struct {
	*postgres
	ctx   context.Context
	conn  *pgxpool.Conn
	batch pgx.Batch
}

func (p *pipeline) exec(sql string, args []any) error {
	p.batch.Queue(p.translate(sql), args...)
	if strings.HasPrefix(sql, "CREATE") || strings.HasPrefix(sql, "ALTER") {
		return p.flush() // A batch is parsed before any of it runs, and the next statement may name what this one makes.
	}
	return nil
}

func (p *pipeline) query(sql string, args, into []any, each func()) error {
	p.batch.Queue(p.translate(sql), args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, into, func() error {
			each()
			return nil
		})
		return err
	})
	return p.flush()
}

func (p *pipeline) flush() error {
	batch := p.batch
	p.batch = pgx.Batch{}
	return p.conn.SendBatch(p.ctx, &batch).Close()
}
