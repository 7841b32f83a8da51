package remoting

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // The protocol's signature is an HMAC over it.
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
)

// The request codes.
const (
	sendMessage       = 10
	pullMessages      = 11
	queryMessages     = 12
	queryOffset       = 14
	updateOffset      = 15
	getBrokerConfig   = 26
	getBrokerState    = 28
	searchOffset      = 29
	getMaxOffset      = 30
	getMinOffset      = 31
	getFirstStoreTime = 32
	lockQueues        = 41
	unlockQueues      = 42
	getRoute          = 105
	getAllGroups      = 201
	queryTimeSpans    = 303
	getTopicConfig    = 351
	popMessages       = 200050
)

// The response codes.
const (
	success        = 0
	systemError    = 1
	notSupported   = 3
	flushTimeout   = 10
	replicaMissing = 11
	replicaTimeout = 12
	messageIllegal = 13
	noPermission   = 16
	topicNotFound  = 17
	nothingPulled  = 19
	pullAgain      = 20
	offsetMoved    = 21
	offsetNotFound = 22
	groupNotFound  = 26
	nothingPopped  = 210
)

const (
	// protocolVersion is that of RocketMQ 5.3.0. Clients older than 4.9.4 are sent routes as invalid JSON.
	protocolVersion = 473
	// maxFrame is the servers' own limit.
	maxFrame = 16 << 20
	// maxHeader is far above any answer's header. Decoded, a header can take many times its size.
	maxHeader  = 256 << 10
	answerFlag = 1
)

// defaultTopic is the template for topics that a broker creates by itself.
const defaultTopic = "TBW102"

type fields map[string]string

// with returns a copy that also has more.
func (f fields) with(more fields) fields {
	all := make(fields, len(f)+len(more))
	maps.Copy(all, f)
	maps.Copy(all, more)
	return all
}

// frame is a request or an answer. On the wire it is its length, the length of its header, the header as
// JSON, and the body.
type frame struct {
	Code     int    `json:"code"`
	Language string `json:"language"`
	Version  int    `json:"version"`
	// Opaque ties an answer to its request.
	Opaque int32  `json:"opaque"`
	Flag   int    `json:"flag"`
	Remark string `json:"remark,omitempty"`
	Fields fields `json:"extFields"`

	body []byte
	// via is the connection on which an answer came.
	via *conn
}

func newRequest(code int, f fields, body []byte, accessKey, secretKey string) frame {
	request := frame{Code: code, Language: "GO", Version: protocolVersion, Fields: f.with(nil), body: body}
	if accessKey == "" {
		return request
	}
	request.Fields["AccessKey"] = accessKey
	signature := hmac.New(sha1.New, []byte(secretKey))
	for _, name := range slices.Sorted(maps.Keys(request.Fields)) {
		signature.Write([]byte(request.Fields[name]))
	}
	signature.Write(body)
	request.Fields["Signature"] = base64.StdEncoding.EncodeToString(signature.Sum(nil))
	return request
}

func (f frame) encode() []byte {
	header, _ := json.Marshal(f)                                                  // Strings and numbers always encode.
	wire := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(f.body))) //nolint:gosec // A body came in a frame itself.
	wire = binary.BigEndian.AppendUint32(wire, uint32(len(header)))               //nolint:gosec // A few fields, each of bounded length.
	return slices.Concat(wire, header, f.body)
}

var errWrongProtocol = errors.New("what answers does not speak RocketMQ's remoting protocol " +
	"(a name server's port is usually 9876), or it wants TLS")

func readFrame(r io.Reader) (frame, error) {
	var sizes [8]byte
	if _, err := io.ReadFull(r, sizes[:]); err != nil {
		return frame{}, err
	}
	// The high byte of the header's size names the header's encoding, and is 0 for JSON. A server answers in the
	// encoding of the request, so that byte needs no decoding.
	size := int64(binary.BigEndian.Uint32(sizes[:])) - 4
	headerSize := int64(binary.BigEndian.Uint32(sizes[4:]))
	if size > maxFrame || headerSize > min(size, maxHeader) {
		return frame{}, errWrongProtocol
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(r, content); err != nil {
		return frame{}, err
	}
	f := frame{body: content[headerSize:]}
	if json.Unmarshal(content[:headerSize], &f) != nil {
		return frame{}, errWrongProtocol
	}
	return f, nil
}

func (f frame) number(name string) (int64, error) {
	n, err := strconv.ParseInt(f.Fields[name], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the answer has no %s", name)
	}
	return n, nil
}

func (f frame) decode(into any) error {
	if err := json.Unmarshal(f.body, into); err != nil {
		return fmt.Errorf("the answer cannot be read: %w", err)
	}
	return nil
}
