package window

// Window is a stretch of every day. The end is excluded. An end at or before the start falls on the
// next day.
type Window struct {
	ID         string
	Start, End Clock
}

// span gives the window's bounds counted from the midnight before it opens.
func (w Window) span() (start, end Clock) {
	if w.End <= w.Start {
		return w.Start, w.End + Day
	}
	return w.Start, w.End
}

// AllDay reports whether each opening of the window begins as the one before it closes.
func (w Window) AllDay() bool {
	start, end := w.span()
	return end-start == Day
}

// Overlaps reports whether two windows are ever open together. Windows that touch are not.
func (w Window) Overlaps(other Window) bool {
	start, end := w.span()
	otherStart, otherEnd := other.span()
	for _, shift := range []Clock{-Day, 0, Day} {
		if start < otherEnd+shift && otherStart+shift < end {
			return true
		}
	}
	return false
}
