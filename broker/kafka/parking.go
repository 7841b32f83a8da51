package kafka

// parking holds back the records of a key that already has its limit of records in the lane. Otherwise the records
// behind one that keeps failing would fill the lane, and stop every other key. The zero value is ready.
type parking struct {
	keys map[string]*keyQueue // by the records' Sequence
	// ready has the records whose turn has come, in that order.
	ready []*inFlightRecord
	// bytes is the size of the records that are parked or ready.
	bytes int
}

type keyQueue struct {
	admitted int // in the lane, or ready
	parked   []*inFlightRecord
}

// admit reports whether a record may go to the lane now. If it may not, it is parked.
func (k *parking) admit(entry *inFlightRecord, limit int) bool {
	if limit == 0 || entry.Sequence == "" {
		return true
	}
	if k.keys == nil {
		k.keys = make(map[string]*keyQueue)
	}
	queue := k.keys[entry.Sequence]
	if queue == nil {
		queue = new(keyQueue)
		k.keys[entry.Sequence] = queue
	}
	if queue.admitted < limit {
		queue.admitted++
		return true
	}
	queue.parked = append(queue.parked, entry)
	k.bytes += entry.size
	return false
}

// finished gives the place of a finished record to the next record of its key.
func (k *parking) finished(entry *inFlightRecord) {
	queue := k.keys[entry.Sequence]
	switch {
	case queue == nil:
	case len(queue.parked) > 0:
		k.ready = append(k.ready, shift(&queue.parked))
	case queue.admitted > 1:
		queue.admitted--
	default:
		delete(k.keys, entry.Sequence)
	}
}

// takeReady returns a record whose turn has come, or nil. Take all of them before admitting another, which could
// otherwise overtake one of its key.
func (k *parking) takeReady() *inFlightRecord {
	if len(k.ready) == 0 {
		return nil
	}
	entry := shift(&k.ready)
	k.bytes -= entry.size
	return entry
}

// shift removes and returns the first element of a queue, and leaves no reference to it behind.
func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return first
}
