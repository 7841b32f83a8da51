package keys

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// Bytes is a size. Its JSON is a number.
type Bytes int64

// String is for people, and rounds.
func (b Bytes) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(max(b, 0))))
}

// Size is the type of a size in a range, such as 512KiB or 10GB. A bare number is in bytes.
func Size(least, most Bytes) Type[Bytes] {
	return Type[Bytes]{shape: shape{form: formText, values: least.String() + " to " + most.String()}, read: func(v Value) (Bytes, bool) {
		text := v.OneLine()
		n, err := humanize.ParseBytes(text)
		size := Bytes(n)                                                              //nolint:gosec // One that overflows is below least.
		if err != nil || size < least || size > most || strings.Contains(text, ",") { // 1,5GiB would read as 15.
			v.Fail("write a size from %s to %s with its unit, and no comma", least, most)
			return 0, false
		}
		return size, true
	}}
}
