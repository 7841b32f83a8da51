package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// pauseMarker is a file in every copy. `run` pauses all schedulers when it finds one, however the copy got there.
const pauseMarker = "pause-on-start"

// Copy copies a data folder, which may be in use, to a folder that is new or empty. Each database is copied as it was
// at one moment.
func Copy(ctx context.Context, from, to string) error {
	if !InUse(from) {
		return fmt.Errorf("%s is no data folder and no whole backup, since it has no %s", from, Database)
	}
	format, err := os.ReadFile(filepath.Join(from, Format))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	if err := checkEmpty(to); err != nil {
		return err
	}
	err = errors.Join(writeSynced(filepath.Join(to, pauseMarker), nil), writeSynced(filepath.Join(to, Format), format))
	// The messages come first. So the rules' counts and the quotas cover at least those that the copy has as sent.
	// Temporal's database comes last, and shows that the copy is whole.
	for _, name := range []string{Store, Counts, Database} {
		if err == nil {
			err = copyDatabase(ctx, filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	if err != nil {
		return fmt.Errorf("%w; what is in %s is incomplete, so remove it", err, to)
	}
	return nil
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" { // A new volume has that.
			return fmt.Errorf("%s is not empty, and nothing is ever overwritten: move it aside, or name another folder", dir)
		}
	}
	return err
}

// copyDatabase does nothing if there is no such database.
func copyDatabase(ctx context.Context, from, to string) (err error) {
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := OpenSQLite(from, "mode=ro&_pragma=busy_timeout(5000)")
	if err != nil {
		return err
	}
	defer db.Close()
	draft, err := filepath.Abs(to + ".new")
	if err == nil {
		err = CreatePrivate(draft)
	}
	if err == nil {
		_, err = db.ExecContext(ctx, `VACUUM INTO ?`, draft)
	}
	if err != nil {
		return fmt.Errorf("copy %s: %w", from, err)
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func writeSynced(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o600); err != nil { //nolint:gosec // The user has named the folder.
		return err
	}
	return syncPath(path)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// IsRestored reports whether a folder is a copy whose schedulers have yet to be paused.
func IsRestored(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, pauseMarker))
	return !errors.Is(err, fs.ErrNotExist)
}

// MarkPaused records that they have been.
func MarkPaused(dir string) error { return os.RemoveAll(filepath.Join(dir, pauseMarker)) }
