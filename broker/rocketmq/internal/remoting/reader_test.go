package remoting

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sort"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// oneQueue is a broker with one queue, for the faults that a real one cannot be given at will.
type oneQueue struct {
	mu sync.Mutex
	// stored has each record's store time in milliseconds, by offset. It is 0 for one that has been deleted.
	stored   []int64
	most     func() int // records in an answer
	sendCode int
}

func startOneQueue(t *testing.T, records int) (*oneQueue, Queue) {
	t.Helper()
	b := &oneQueue{most: func() int { return pullSize }}
	b.store(1000, records)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go b.serve(socket)
		}
	}()
	return b, Broker{Name: "a", cluster: clusterAt(t, "unused"), server: server{address: listener.Addr().String()}, topic: "t"}.Queue(0)
}

func (b *oneQueue) store(from int64, n int) {
	for i := range int64(n) {
		b.stored = append(b.stored, from+i)
	}
}

func (b *oneQueue) change(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
}

func (b *oneQueue) serve(socket net.Conn) {
	defer socket.Close()
	for request, err := readFrame(socket); err == nil; request, err = readFrame(socket) {
		var answer frame
		b.change(func() { answer = b.answer(request) })
		answer.Opaque, answer.Flag = request.Opaque, answerFlag
		_, _ = socket.Write(answer.encode())
	}
}

func (b *oneQueue) answer(request frame) frame {
	switch request.Code {
	case sendMessage:
		return frame{Code: b.sendCode}
	case searchOffset:
		at, _ := request.number("timestamp")
		return frame{Fields: fields{"offset": strconv.Itoa(sort.Search(len(b.stored), func(i int) bool { return b.stored[i] >= at }))}}
	}
	from, _ := request.number("queueOffset")
	asked, _ := request.number("maxMsgNums")
	first, end := int64(slices.IndexFunc(b.stored, func(at int64) bool { return at != 0 })), int64(len(b.stored))
	answer, next := frame{Code: offsetMoved}, min(max(from, first), end)
	if next == from {
		answer.Code = nothingPulled
		for n := min(int64(b.most()), asked); n > 0 && next < end; next++ {
			if b.stored[next] != 0 {
				answer.Code, answer.body = success, appendStored(answer.body, next, b.stored[next])
				n--
			}
		}
	}
	answer.Fields = fields{"nextBeginOffset": fmt.Sprint(next), "maxOffset": fmt.Sprint(end)}
	return answer
}

// appendStored adds a record as a broker stores it.
func appendStored(wire []byte, offset, stored int64) []byte {
	const offsetAt, storedAt, bodyAt = 20, 56, 84
	record := append(make([]byte, bodyAt), "\x00\x00\x00\x04body\x01t\x00\x04a\x01b\x02"...)
	binary.BigEndian.PutUint32(record, uint32(len(record)))
	binary.BigEndian.PutUint64(record[offsetAt:], uint64(offset))
	binary.BigEndian.PutUint64(record[storedAt:], uint64(stored))
	return append(wire, record...)
}

// readTo returns the offsets that were read, and how many were reported lost.
func readTo(t *testing.T, r *Reader, q Queue, end int64) (offsets []int64, lost int64) {
	t.Helper()
	for r.next < end {
		stretch, err := r.Read(t.Context(), q)
		require.NoError(t, err)
		lost += stretch.Lost
		for _, record := range stretch.Records {
			offsets = append(offsets, record.Offset)
		}
	}
	return offsets, lost
}

func TestEachRecordIsReadOnceOrCountedAsLost(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		b, q := startOneQueue(t, 1000)
		b.change(func() {
			b.most = func() int { return []int{8, 8, 8, 8, 32, 1 + random.IntN(32)}[random.IntN(6)] }
			clear(b.stored[:random.IntN(100)])
			clear(b.stored[500 : 500+random.IntN(100)])
		})
		var want []int64
		for offset, at := range b.stored {
			if at != 0 {
				want = append(want, int64(offset))
			}
		}
		got, lost := readTo(t, new(Reader), q, 1000)
		require.Equal(t, want, got, "seed %d", seed)
		require.EqualValues(t, 1000-len(want), lost, "seed %d", seed)
	}
}

func TestAReaderNoticesALogThatHasShrunk(t *testing.T) {
	for name, trial := range map[string]struct{ kept, added int }{
		"and is still shorter": {60, 10}, "and has grown past the reader": {60, 90}, "and ends where it did": {60, 40}, "to nothing": {0, 200},
	} {
		t.Run(name, func(t *testing.T) {
			b, q := startOneQueue(t, 100)
			r := new(Reader)
			readTo(t, r, q, 100)
			b.change(func() {
				b.stored = b.stored[:trial.kept]
				b.store(5000, trial.added)
			})
			q.broker.cluster.Client.Close()
			_, err := r.Read(t.Context(), q)
			require.Equal(t, &MovedError{To: int64(trial.kept)}, err)
		})
	}
}

func TestAReconnectAloneMovesNothing(t *testing.T) {
	b, q := startOneQueue(t, 100)
	r := new(Reader)
	readTo(t, r, q, 100)
	for i, deleted := range []int{0, 110} {
		b.change(func() {
			b.store(5000, 10)
			clear(b.stored[:deleted])
		})
		q.broker.cluster.Client.Close()
		offsets, lost := readTo(t, r, q, int64(110+10*i))
		require.Len(t, offsets, 10)
		require.Zero(t, lost)
	}
}

func TestOnlySuccessConfirmsASend(t *testing.T) {
	b, q := startOneQueue(t, 0)
	require.NoError(t, q.Send(t.Context(), Record{Body: []byte("x")}))
	for code, leavesCopy := range map[int]bool{flushTimeout: true, replicaTimeout: true, replicaMissing: true, systemError: false} {
		b.change(func() { b.sendCode = code })
		err := q.Send(t.Context(), Record{Body: []byte("x")})
		require.Error(t, err)
		require.Equal(t, !leavesCopy, StoredNothing(err), code)
		require.False(t, IsIllegal(err))
	}
}

func TestTheDelayLevelFitsTheWait(t *testing.T) {
	for wait, want := range map[time.Duration]int{
		0: 1, 3 * time.Second: 1, 4500 * time.Millisecond: 2, 29 * time.Second: 3, time.Minute: 5, 12 * time.Hour: 18,
	} {
		require.Equal(t, want, levelFor(wait, usualDelayLevels), wait)
	}
	require.Equal(t, 2, levelFor(time.Hour, parseDelayLevels("1m 30m 5s 1d")))
}

// Whatever a server sends, decoding it must give a result or an error, and must allocate little more than was sent.
func FuzzDecoding(f *testing.F) {
	records := appendStored(appendStored(nil, 0, 1000), 1, 1001)
	route := `{"brokerDatas":[{"brokerName":"a","brokerAddrs":{"0":"h:1"}}],"orderTopicConf":"a:4",` +
		`"queueDatas":[{"brokerName":"a","readQueueNums":4,"writeQueueNums":4,"perm":6}]}`
	random := rand.New(rand.NewPCG(1, 1))
	for _, body := range [][]byte{records, []byte(route), nil} {
		whole := frame{Flag: answerFlag, Fields: fields{"maxOffset": "2"}, body: body}.encode()
		f.Add(whole)
		for range 100 {
			damaged := slices.Clone(whole)
			damaged[random.IntN(len(damaged))] = byte(random.UintN(256))
			f.Add(damaged)
			f.Add(whole[:random.IntN(len(whole))])
		}
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		answer, err := readFrame(bytes.NewReader(wire))
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(answer.body), len(wire))
		decoded, _ := decodeRecords(answer.body)
		require.LessOrEqual(t, len(decoded), len(answer.body)/80)
		brokers, _ := Cluster{}.decodeRoute(answer, server{}, "t")
		for _, b := range brokers {
			require.LessOrEqual(t, max(b.Queues, b.WriteQueues), maxQueues)
			require.GreaterOrEqual(t, min(b.Queues, b.WriteQueues), 0)
		}
	})
}

func TestAnOversizedFrameIsRefusedBeforeItIsRead(t *testing.T) {
	for _, sizes := range [][2]uint32{{maxFrame + 5, 2}, {1<<32 - 1, 2}, {maxFrame, maxHeader + 1}, {3, 0}, {10, 7}} {
		_, err := readFrame(bytes.NewReader(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, sizes[0]), sizes[1])))
		require.ErrorIs(t, err, errWrongProtocol, sizes)
	}
}
