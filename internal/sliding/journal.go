package sliding

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"time"
)

// Journal keeps a copy of a Memory's content, so that a later process can go on with it. Rows is called first,
// and calls are not concurrent.
type Journal interface {
	// Rows lists the rows that have not expired, by their time.
	Rows() iter.Seq2[Row, error]
	// Write stores the rows in order, each in place of any that has its Log and ID. It stores all or none.
	Write(rows []Row) error
}

// Row is an entry of a log. Or, if Copy is not 0, it says which copy of an event is unconfirmed.
type Row struct {
	// Log and ID are hashes of what identifies the log and the event.
	Log      [2]uint64
	ID, Copy uint64
	// At and Expires are in Unix microseconds. A row whose Expires is 0 is written to remove an earlier one.
	At, Expires int64
	Note        string
}

// Restore returns a store that has what the journal has, and that writes each change to it before Apply returns.
// Each event must have an ID.
func Restore(journal Journal) (*Memory, error) {
	m := NewMemory()
	m.journal = journal
	m.mu.Lock()
	defer m.mu.Unlock()
	for row, err := range journal.Rows() {
		if err != nil {
			return nil, err
		}
		if row.Copy != 0 {
			m.unconfirmed[eventKey{row.Log, row.ID}] = unconfirmedCopy{row.Copy, row.Expires}
			continue
		}
		l := m.logs[row.Log]
		if l == nil {
			l = newLog()
			m.logs[row.Log] = l
			m.bytes += l.bytes
		}
		m.bytes -= l.bytes
		l.add(entry{at: row.At, id: row.ID, note: row.Note})
		l.expires = max(l.expires, row.Expires)
		m.bytes += l.bytes
	}
	m.sweeping = true
	time.AfterFunc(sweepPeriod, m.sweep)
	return m, nil
}

// changed notes a row for the journal, if there is one.
func (m *Memory) changed(row Row) {
	if m.journal != nil {
		m.unwritten = append(m.unwritten, row)
	}
}

// writeChanges keeps the changes for its next call if it fails.
func (m *Memory) writeChanges() error {
	if len(m.unwritten) == 0 {
		return nil
	}
	err := m.journal.Write(m.unwritten)
	if err == nil {
		m.unwritten = m.unwritten[:0]
	}
	return err
}

// hash is the same in every process if there is a journal. Otherwise it is a quicker one, whose seeds are random so
// that nobody can craft texts that collide.
func (m *Memory) hash(text []byte) digest {
	if m.journal == nil {
		return digest{maphash.Bytes(m.seeds[0], text), maphash.Bytes(m.seeds[1], text)}
	}
	sum := sha256.Sum256(text)
	return digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}
