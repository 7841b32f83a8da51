package fakerocketmq

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"sort"
	"strconv"
	"sync"
	"time"
)

// NameServer stands in for a name server and its brokers, with just the calls needed to read a backlog and to set
// a new group's starting offset. Each broker has its own port, because a request does not name its broker.
type NameServer struct {
	proxy   *Proxy
	address string

	mu      sync.Mutex
	brokers map[string]string // addresses, by name
	open    []io.Closer
	stopped bool
}

// StartNameServer listens on a free loopback port.
func (p *Proxy) StartNameServer() (n *NameServer, err error) {
	n = &NameServer{proxy: p, brokers: make(map[string]string)}
	n.address, err = n.listen("")
	return n, err
}

// Address returns the value to use as admin_address.
func (n *NameServer) Address() string { return n.address }

// Stop ends all connections.
func (n *NameServer) Stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
	for _, c := range n.open {
		_ = c.Close()
	}
}

// listen opens a port for a broker, or for the name server if broker is empty. Once the server is running, the caller
// must hold n.mu.
func (n *NameServer) listen(broker string) (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("start the stand-in: %w", err)
	}
	n.open = append(n.open, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.mu.Lock()
			n.open = append(n.open, conn)
			if n.stopped {
				_ = conn.Close()
			}
			n.mu.Unlock()
			go serveRemoting(conn, func(request command) (command, bool) { return n.answer(request, broker) })
		}
	}()
	return listener.Addr().String(), nil
}

// command is the header of a request or an answer in the remoting protocol.
type command struct {
	Code   int               `json:"code"`
	Opaque int               `json:"opaque"`
	Flag   int               `json:"flag"`
	Remark string            `json:"remark,omitempty"`
	Fields map[string]string `json:"extFields"`

	body []byte
}

// serveRemoting answers the calls on a connection until it ends.
func serveRemoting(conn net.Conn, answerTo func(command) (answer command, silent bool)) {
	defer conn.Close()
	for {
		var (
			sizes   struct{ Frame, Header uint32 }
			request command
		)
		if err := binary.Read(conn, binary.BigEndian, &sizes); err != nil {
			return
		}
		if sizes.Frame > 1<<16 || sizes.Frame < 4 || sizes.Header > sizes.Frame-4 {
			return
		}
		content := make([]byte, sizes.Frame-4)
		if _, err := io.ReadFull(conn, content); err != nil {
			return
		}
		// None of the supported requests needs its body.
		if err := json.Unmarshal(content[:sizes.Header], &request); err != nil {
			return
		}
		answer, silent := answerTo(request)
		if silent {
			continue
		}
		answer.Opaque = request.Opaque
		answer.Flag = 1 // marks a response
		header, _ := json.Marshal(answer)
		frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(answer.body)))
		frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
		if _, err := conn.Write(slices.Concat(frame, header, answer.body)); err != nil {
			return
		}
	}
}

// The codes of requests, and then of answers.
const (
	queryOffset, getConfig, searchOffset, getMaxOffset, getMinOffset = 14, 26, 29, 30, 31
	getFirstStoreTime, getRoute, queryTimeSpans, popMessages         = 32, 105, 303, 200050
	pullMessages, updateOffset                                       = 11, 15

	systemError, notSupported, noTopic, noOffset, nothingPopped = 1, 3, 17, 22, 210
	noBrokerName, noGroup, badParameter                         = 15, 26, 29
)

type object = map[string]any

func withJSON(value object) command {
	body, _ := json.Marshal(value) // Strings and numbers always encode.
	return command{body: body}
}

func withNumber(name string, n int64) command {
	return command{Fields: map[string]string{name: strconv.FormatInt(n, 10)}}
}

func (n *NameServer) answer(request command, broker string) (answer command, silent bool) {
	if request.Code == getRoute {
		return n.proxy.route(request, n.addressOf), false
	}
	return n.proxy.answerAs(broker, request)
}

// addressOf opens a broker's port, unless it is open.
func (n *NameServer) addressOf(broker string) (address string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.brokers[broker] == "" && !n.stopped {
		n.brokers[broker], err = n.listen(broker)
	}
	return n.brokers[broker], err
}

func (p *Proxy) answerAs(broker string, request command) (answer command, silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.brokerAnswer(broker, request), broker != "" && broker == p.faults.SilentBroker
}

// brokerAnswer must be called with p.mu held.
func (p *Proxy) brokerAnswer(broker string, request command) command {
	if request.Code == getConfig {
		return command{body: []byte("fileReservedTime=72\nflushDiskType=ASYNC_FLUSH\n")}
	}
	t := p.topics[request.Fields["topic"]]
	if t == nil {
		if slices.Contains([]int{queryOffset, searchOffset, getMaxOffset, getMinOffset}, request.Code) {
			return new(queue).answer(request) // A broker tells offsets without looking the topic up.
		}
		return command{Code: noTopic}
	}
	queues := slices.DeleteFunc(slices.Clone(t.queues), func(q *queue) bool { return q.broker != broker })
	group := request.Fields["consumerGroup"]
	orderly, groupExists := p.orderly[group]
	switch request.Code {
	case queryTimeSpans:
		return timeSpans(queues, request.Fields["group"])
	case popMessages:
		for _, q := range queues {
			if q.cursors[group] == nil {
				q.cursors[group] = &cursor{next: q.first}
			}
		}
		return command{Code: nothingPopped}
	case pullMessages:
		p.orderly[group] = orderly // A pull creates its group, even if it then fails.
	case updateOffset:
		if !groupExists {
			return command{Code: noGroup}
		}
	}
	id, err := strconv.Atoi(request.Fields["queueId"])
	if err != nil {
		return command{Code: notSupported}
	}
	if id < 0 || id >= len(queues) {
		return command{Code: badParameter}
	}
	return queues[id].answer(request)
}

func (p *Proxy) route(request command, addressOf func(broker string) (string, error)) command {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.topics[request.Fields["topic"]]
	if t == nil {
		return command{Code: noTopic}
	}
	const readWrite = 6
	var brokers, queues []object
	for own := range slices.Chunk(t.queues, queuesPerBroker) {
		name := own[0].broker
		if name == p.faults.AbsentBroker {
			continue
		}
		address, err := addressOf(name)
		if err != nil {
			return command{Code: systemError}
		}
		brokers = append(brokers, object{"brokerName": name, "brokerAddrs": object{"0": address}})
		queues = append(queues, object{"brokerName": name, "readQueueNums": len(own), "perm": readWrite})
	}
	return withJSON(object{"brokerDatas": brokers, "queueDatas": queues})
}

func timeSpans(queues []*queue, group string) command {
	var spans []object
	for _, q := range queues {
		var stored int64
		if offset, ok := q.offsetOf(group); ok {
			stored = q.storedAt(offset)
		}
		spans = append(spans, object{"messageQueue": object{"queueId": q.id}, "delayTime": time.Now().UnixMilli() - stored})
	}
	return withJSON(object{"consumeTimeSpanSet": spans})
}

func (q *queue) answer(request command) command {
	switch request.Code {
	case queryOffset:
		if offset, ok := q.offsetOf(request.Fields["consumerGroup"]); ok {
			return withNumber("offset", int64(offset))
		}
		return command{Code: noOffset}
	case searchOffset:
		millis, _ := strconv.ParseInt(request.Fields["timestamp"], 10, 64)
		return withNumber("offset", int64(sort.Search(len(q.messages), func(i int) bool { return i >= q.first && q.storedAt(i) >= millis })))
	case updateOffset:
		offset, _ := strconv.Atoi(request.Fields["commitOffset"])
		q.cursors[request.Fields["consumerGroup"]] = &cursor{next: offset}
		return command{}
	case getMaxOffset:
		return withNumber("offset", int64(len(q.messages)))
	case getMinOffset:
		return withNumber("offset", int64(q.first))
	case getFirstStoreTime:
		return withNumber("timestamp", q.storedAt(q.first))
	default:
		return command{Code: notSupported}
	}
}

// offsetOf returns a group's consumer offset. The stand-in has no retry topic, so a message whose invisible time
// has run out is counted as not yet consumed.
func (q *queue) offsetOf(group string) (offset int, stored bool) {
	c := q.cursors[group]
	if c == nil {
		return 0, false
	}
	offset = c.next
	for _, l := range c.leases {
		if !l.acked && l.until.Before(time.Now()) {
			offset--
		}
	}
	return offset, true
}

// storedAt returns when a message was stored, in Unix milliseconds, or 0 if there is no such message.
func (q *queue) storedAt(offset int) int64 {
	if offset < q.first || offset >= len(q.messages) {
		return 0
	}
	return q.messages[offset].GetSystemProperties().GetStoreTimestamp().AsTime().UnixMilli()
}
