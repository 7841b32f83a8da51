package datadir

import (
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
)

// OpenSQLite opens one of the folder's databases. The settings are a URL's query.
func OpenSQLite(path, settings string) (*sql.DB, error) {
	if !slices.Contains(sql.Drivers(), "sqlite") {
		return nil, errors.New("this is a slim build, which has no SQLite")
	}
	return sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+settings)
}

// CreatePrivate creates an empty file that only its owner can read, unless it exists. SQLite would let everyone read it.
//
// It must not open a file that exists: closing that would drop the locks that SQLite holds on it in this process.
func CreatePrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if os.IsExist(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}
