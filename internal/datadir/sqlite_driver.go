//go:build !slim

package datadir

import _ "modernc.org/sqlite" // A slim build has no data folder, and so leaves SQLite out.
