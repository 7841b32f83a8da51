//go:build !slim

package disk

import _ "modernc.org/sqlite" // A slim build has no data folder, and so leaves SQLite out.
