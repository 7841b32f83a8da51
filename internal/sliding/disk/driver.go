//go:build !slim

package disk

// A slim build has no data folder, and so leaves SQLite out.
import _ "modernc.org/sqlite"
