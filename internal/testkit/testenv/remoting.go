package testenv

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Request and response codes of RocketMQ's remoting protocol.
const (
	sendMessage   = 10
	pullMessages  = 11
	getOffset     = 14
	updateOffset  = 15
	createTopic   = 17
	updateConfig  = 25
	getMaxOffset  = 30
	getMinOffset  = 31
	heartbeat     = 34
	getRoute      = 105
	createGroup   = 200
	getAllGroups  = 201
	resetOffsets  = 222
	deleteExpired = 329
	createUser    = 3001
	createACL     = 3006

	nothingNew = 19
	noOffset   = 22
)

type fields map[string]string

type command struct {
	Code     int    `json:"code"`
	Language string `json:"language"`
	Version  int    `json:"version"`
	Remark   string `json:"remark,omitempty"`
	Fields   fields `json:"extFields"`

	body []byte
}

// remoting is a connection that makes one call at a time. Using mqadmin would start a JVM for each call.
type remoting struct {
	net.Conn
	tb testing.TB
}

func dial(tb testing.TB, address string) remoting {
	tb.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(tb, err)
	return remoting{conn, tb}
}

func (r remoting) call(code int, header fields, body []byte) command {
	r.tb.Helper()
	require.NoError(r.tb, r.SetDeadline(time.Now().Add(Patience)))
	encoded, err := json.Marshal(command{Code: code, Language: "GO", Version: 453, Fields: signed(header, body)})
	require.NoError(r.tb, err)
	lengths := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(encoded)+len(body))), uint32(len(encoded)))
	_, err = r.Write(slices.Concat(lengths, encoded, body))
	require.NoError(r.tb, err)

	_, err = io.ReadFull(r, lengths)
	require.NoError(r.tb, err)
	frame, headerSize := make([]byte, binary.BigEndian.Uint32(lengths)-4), binary.BigEndian.Uint32(lengths[4:])
	_, err = io.ReadFull(r, frame)
	require.NoError(r.tb, err)
	answer := command{body: frame[headerSize:]}
	require.NoError(r.tb, json.Unmarshal(frame[:headerSize], &answer))
	return answer
}

// signed adds the administrator's signature, which a server that checks no keys ignores.
func signed(header fields, body []byte) fields {
	header = maps.Clone(header)
	header["AccessKey"] = adminKey
	mac := hmac.New(sha1.New, []byte(secretKey))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		_, _ = io.WriteString(mac, header[name])
	}
	mac.Write(body)
	header["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return header
}

func (r remoting) must(code int, header fields, body []byte) {
	r.tb.Helper()
	answer := r.call(code, header, body)
	require.Zero(r.tb, answer.Code, answer.Remark)
}

func (r remoting) once(code int, header fields, body []byte) {
	r.tb.Helper()
	defer r.Close()
	r.must(code, header, body)
}
