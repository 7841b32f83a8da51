//go:build !slim

package embedded

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

// dataFormat is written to the folder, so that a later release knows what to migrate from. It must
// change whenever Temporal's SQLite schema does.
const dataFormat = "1"

// This is a compile-time check. It fails with a duplicate key when an upgrade of Temporal changes the schema
// from that of format 1. Users' existing data folders then need a migration.
var _ = map[bool]struct{}{false: {}, sqlite.Version == "0.11" && sqlite.VisibilityVersion == "0.1": {}}

// openDataDir locks the folder, sets it up if it is new, and returns its database.
func openDataDir(dir string) (database *config.SQL, unlock func(), err error) {
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, nil, err
	}
	if !locked {
		return nil, nil, errors.New("another bufferbridge is using it: stop that one, or give another --data-dir")
	}
	unlock = func() { _ = lock.Unlock() }

	path := filepath.Join(dir, datadir.Database)
	err = datadir.CheckDisk(dir)
	if err == nil {
		err = checkFormat(filepath.Join(dir, datadir.Format))
	}
	if err == nil {
		err = createDatabase(path)
	}
	if err == nil {
		err = useWAL(path)
	}
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return sqliteAt(path), unlock, nil
}

// useWAL gives the database a write-ahead log, with which a commit takes one sync in place of four. The mode is stored in
// the file. SQLite answers with the mode in force, and not with an error, if it cannot change it.
func useWAL(path string) (err error) {
	db, err := sql.Open("sqlite", "file:"+sqliteAt(path).DatabaseName)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	var mode string
	if err := db.QueryRow("PRAGMA journal_mode = wal").Scan(&mode); err != nil {
		return fmt.Errorf("give its database a write-ahead log: %w", err)
	}
	if mode != "wal" {
		return fmt.Errorf("its database stays in the journal mode %q, and not wal: give a --data-dir on a local disk", mode)
	}
	return nil
}

func checkFormat(path string) error {
	text, err := os.ReadFile(path)
	format := strings.TrimSpace(string(text))
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && format == "":
		return os.WriteFile(path, []byte(dataFormat+"\n"), 0o600)
	case err == nil && format != dataFormat:
		return fmt.Errorf("it has format %.20q, and this release reads format %s: use the release that wrote it", format, dataFormat)
	default:
		return err
	}
}

// createDatabase creates the database if there is none. It builds the schema in a temporary file and then renames
// it, so that an interrupted first start does not leave a half-made database.
func createDatabase(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := path + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := sqlite.SetupSchema(sqliteAt(draft)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func sqliteAt(path string) *config.SQL {
	return &config.SQL{
		PluginName: sqliteplugin.PluginName,
		// The name becomes part of a URI.
		DatabaseName: (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath(),
		// With less than full, a power cut could undo a commit, and so a pause that was confirmed.
		ConnectAttributes: map[string]string{"mode": "rwc", "synchronous": "full"},
	}
}
