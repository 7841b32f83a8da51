package workflows

import "slices"

// keptSkips bounds the list of skipped messages, which each lane's input has. A message is dead-lettered within moments
// of its skip, so the older entries have done their work.
const keptSkips = 32

// skip gives up on a message. A lane reads the list only as it starts, so the running lanes start again.
func (s *scheduler) skip(sourceID string) {
	others := slices.DeleteFunc(slices.Clone(s.Skipped), func(id string) bool { return id == sourceID })
	s.Skipped = slices.Concat(others[max(len(others)-keptSkips+1, 0):], []string{sourceID})
	s.skipRevision++
}

// forgetSkips is for when a skipped id may come again, and deserves all its attempts: after a redrive, a seek or a
// change of buffer.
func (s *scheduler) forgetSkips() {
	if len(s.Skipped) > 0 {
		s.Skipped = nil
		s.skipRevision++
	}
}
