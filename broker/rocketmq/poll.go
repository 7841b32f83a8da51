package rocketmq

import (
	"context"
	"crypto/md5" //nolint:gosec // The proxy's checksum, not a secret.
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// poll is one call of the client's Receive. It is carried in the call's context, so that pollStream can direct the
// request to a broker and record what the client's MessageView leaves out.
type poll struct {
	broker  brokerRoute
	await   time.Duration
	details []messageDetails // one for each message, in order
}

type pollKey struct{}

// messageDetails is what the proxy reports about a message and the client's MessageView leaves out.
type messageDetails struct {
	queue    int32
	storedAt time.Time
	defect   error
}

// receive polls one broker. It takes no context, because a long poll that is waiting in the broker cannot be cancelled.
// If the caller left early, the messages that the poll then took would stay invisible for a whole lease.
func (c *consumer) receive(from brokerRoute, n int, invisible time.Duration) ([]*lease, error) {
	p := &poll{broker: from, await: c.key.await}
	ctx := context.WithValue(c.life, pollKey{}, p)
	views, err := c.client.Receive(ctx, int32(min(n, maxBatchSize)), invisible) //nolint:gosec // At most 32.
	if err != nil {
		err = explain(err)
		if hasCode(err, v2.Code_MESSAGE_NOT_FOUND) {
			return nil, nil
		}
		// A proxy that has lost the client's settings answers with an internal error, so send the settings again.
		proxy, errPeer := c.peerAt(from.address)
		if errPeer == nil && hasCode(err, v2.Code_INTERNAL_SERVER_ERROR) {
			c.sendSettings(proxy)
		}
		return nil, fmt.Errorf("topic %q, group %q at %s: %w", c.topic, c.key.group, from.address, err)
	}
	leases := make([]*lease, 0, len(views))
	for i, view := range views {
		l := c.newLease(c.deliveryOf(view, from.name, p.details[i]), from.address, view.GetReceiptHandle(), invisible)
		l.storedAt = p.details[i].storedAt
		c.noteReceived(from.name, remoting.QueueID{Topic: c.topicOf(view), Queue: int(p.details[i].queue)}, view.GetOffset())
		if until := notBefore(view); until.After(time.Now()) {
			l.unordered = true // It lost its place in the order when it was republished.
			c.background.Go(func() { l.hideUntil(until) })
		} else {
			leases = append(leases, l)
		}
	}
	return leases, nil
}

func (c *consumer) deliveryOf(view *rmq.MessageView, brokerName string, details messageDetails) broker.Delivery {
	d := broker.Delivery{Message: fromRocketMQ(view), Attempt: int(view.GetDeliveryAttempt()), Defect: details.defect}
	queue := brokerName + "/" + strconv.Itoa(int(details.queue))
	d.Location = c.topicOf(view) + "/" + queue + "/" + strconv.FormatInt(view.GetOffset(), 10)
	d.OrderNotKept = !c.orderly()
	if c.orderly() {
		d.Partition = queue
		if d.OrderKey == "" {
			// A classic producer keeps an order by choosing the queue, and names no group.
			d.Sequence = broker.QueueSequence(c.topic + "/" + queue)
		}
	}
	return d
}

// topicOf returns the topic in which this copy of a message is stored.
func (c *consumer) topicOf(view *rmq.MessageView) string {
	if isFromRetryTopic(view.GetReceiptHandle()) {
		return c.retryTopic()
	}
	return c.topic
}

// isFromRetryTopic reads a receipt handle, whose fifth field is 0 for a message from the topic itself. There is no
// other way to know: the proxy shows a message from the retry topic with that topic's queue and offset, but under the
// original topic's name.
func isFromRetryTopic(handle string) bool {
	fields := strings.Fields(handle)
	return len(fields) >= 8 && fields[4] != "0"
}

type pollStream struct {
	grpc.ClientStream
	poll *poll
}

// SendMsg directs the request to the poll's broker. The client would poll the brokers one after another, and wait out a
// whole poll on an empty broker while another has a backlog.
func (s *pollStream) SendMsg(m any) error {
	request := m.(*v2.ReceiveMessageRequest)
	request.MessageQueue = s.poll.broker.queue
	request.LongPollingTimeout = durationpb.New(s.poll.await)
	return s.ClientStream.SendMsg(request)
}

// RecvMsg verifies and decompresses a body before the client sees it. The client supports neither LZ4 nor ZSTD, and
// reports no error for a body that it could not verify or decompress.
func (s *pollStream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil {
		return err
	}
	message := m.(*v2.ReceiveMessageResponse).GetMessage()
	system := message.GetSystemProperties()
	if system == nil {
		return nil
	}
	if digest := system.GetBodyDigest(); digest.GetType() == v2.DigestType_MD5 {
		// The digest covers only the transfer from the proxy, so a redelivery may well be intact.
		sum := md5.Sum(message.GetBody()) //nolint:gosec // The proxy's checksum, not a secret.
		if !strings.EqualFold(hex.EncodeToString(sum[:]), digest.GetChecksum()) {
			return errors.New("a body was damaged on its way from the proxy")
		}
		system.BodyDigest = nil
	}
	details := messageDetails{queue: system.GetQueueId(), storedAt: system.GetStoreTimestamp().AsTime()}
	if system.GetBodyEncoding() == v2.Encoding_GZIP {
		var plain []byte
		plain, details.defect = decompress(message.GetBody())
		if details.defect == nil {
			message.Body = plain
		}
		system.BodyEncoding = v2.Encoding_IDENTITY
	}
	s.poll.details = append(s.poll.details, details)
	return nil
}
