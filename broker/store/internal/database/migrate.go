package database

import (
	"context"
	"fmt"
)

// Migration is the statements that take the schema from one version to the next. The first takes it from nothing to
// version 1. A migration that has been released must never change.
type Migration []string

// Version returns the version of the schema, or 0 if there is none. It fails if a later release has migrated it.
func (db *DB) Version(ctx context.Context, migrations []Migration) (version int, err error) {
	err = db.Read(ctx, func(tx *Tx) {
		if db.engine.hasSchema(tx) {
			version = readVersion(tx, migrations)
		}
	})
	return version, err
}

// Migrate brings the schema to its latest version, in one transaction. Several processes may call it at once.
func (db *DB) Migrate(ctx context.Context, migrations []Migration) error {
	version, err := db.Version(ctx, migrations)
	if err != nil || version == len(migrations) {
		return err
	}
	return db.Write(ctx, func(tx *Tx) {
		db.engine.prepareSchema(tx)
		tx.Exec(`CREATE TABLE IF NOT EXISTS schema_versions (version INTEGER NOT NULL)`)
		for version := readVersion(tx, migrations); version < len(migrations); version++ {
			for _, statement := range migrations[version] {
				tx.Exec(statement)
			}
			tx.Exec(`INSERT INTO schema_versions VALUES ($1)`, version+1)
		}
	})
}

func readVersion(tx *Tx, migrations []Migration) (version int) {
	tx.Query(`SELECT coalesce(max(version), 0) FROM schema_versions`).One(&version)
	if version > len(migrations) {
		tx.Fail(fmt.Errorf("its schema has version %d, and this release knows only %d: use the release that wrote it", version, len(migrations)))
	}
	return version
}
