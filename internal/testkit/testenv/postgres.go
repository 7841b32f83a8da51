package testenv

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// PostgresDatabase returns the URL of a new database on the server that the tests share.
func PostgresDatabase(tb testing.TB) string {
	tb.Helper()
	server, name := Need(tb, "TEST_POSTGRES"), strings.ToLower(Unique("test"))
	execute(tb, server+"postgres", "CREATE DATABASE "+name)
	tb.Cleanup(func() { execute(tb, server+"postgres", "DROP DATABASE "+name+" WITH (FORCE)") })
	return server + name
}

func execute(tb testing.TB, url, statement string) {
	tb.Helper()
	conn, err := pgx.Connect(context.Background(), url)
	require.NoError(tb, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(context.Background(), statement)
	require.NoError(tb, err)
}

// Postgres is a real server of a test's own.
type Postgres struct {
	Address, URL string

	dir, port string
	process   *exec.Cmd
}

// StartPostgres starts a server on a free port.
func StartPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	address := FreeAddress(tb)
	_, port, _ := net.SplitHostPort(address)
	p := &Postgres{Address: address, URL: "postgres://bufferbridge@" + address + "/postgres", dir: filepath.Join(tb.TempDir(), "data"), port: port}
	p.Start(tb)
	tb.Cleanup(p.Crash)
	return p
}

// Start starts the server again after Crash.
func (p *Postgres) Start(tb testing.TB) {
	tb.Helper()
	p.process = exec.Command(Need(tb, "TEST_STACK"), "postgres", p.dir, p.port)
	require.NoError(tb, p.process.Start())
	Eventually(tb, "PostgreSQL answers", func() bool {
		conn, err := pgx.Connect(tb.Context(), p.URL)
		return err == nil && conn.Close(tb.Context()) == nil
	})
}

// AddUser adds a user who needs no password, and has only the right to create a schema.
func (p *Postgres) AddUser(tb testing.TB, name string) {
	tb.Helper()
	execute(tb, p.URL, "CREATE USER "+name+"; GRANT CREATE ON DATABASE postgres TO "+name)
}

// Crash ends the server and all of its processes with no checkpoint, so that it must recover from its log.
func (p *Postgres) Crash() {
	_ = p.process.Process.Signal(syscall.SIGQUIT)
	_ = p.process.Wait()
}
