package fakerocketmq

import (
	"context"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// A real proxy's defaults.
const (
	maxBodyBytes     = 4 << 20
	deliveryAttempts = 17
	sendAttempts     = 3
)

// QueryRoute implements the proxy's call.
func (p *Proxy) QueryRoute(_ context.Context, request *v2.QueryRouteRequest) (*v2.QueryRouteResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.topics[request.GetTopic().GetName()]
	if t == nil {
		return &v2.QueryRouteResponse{Status: status(v2.Code_TOPIC_NOT_FOUND)}, nil
	}
	response := &v2.QueryRouteResponse{Status: status(v2.Code_OK)}
	for _, q := range t.queues {
		if q.broker == p.faults.AbsentBroker {
			continue
		}
		response.MessageQueues = append(response.MessageQueues, &v2.MessageQueue{
			Topic: request.GetTopic(), Id: q.id, Permission: v2.Permission_READ_WRITE,
			Broker:             &v2.Broker{Name: q.broker, Endpoints: request.GetEndpoints()},
			AcceptMessageTypes: []v2.MessageType{t.messageType},
		})
	}
	return response, nil
}

// Telemetry implements the proxy's call.
func (p *Proxy) Telemetry(stream v2.MessagingService_TelemetryServer) error {
	for {
		command, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // The client has gone.
		}
		settings := command.GetSettings()
		if settings == nil {
			continue
		}
		p.mu.Lock()
		p.clients[clientID(stream.Context())] = true
		if subscription := settings.GetSubscription(); subscription != nil {
			if !p.faults.GroupsHidden {
				subscription.Fifo = proto.Bool(p.orderly[subscription.GetGroup().GetName()])
			}
			settings.BackoffPolicy = &v2.RetryPolicy{MaxAttempts: deliveryAttempts}
		} else {
			settings.PubSub = &v2.Settings_Publishing{Publishing: &v2.Publishing{MaxBodySize: maxBodyBytes, ValidateMessageType: true}}
			settings.BackoffPolicy = &v2.RetryPolicy{MaxAttempts: sendAttempts, Strategy: &v2.RetryPolicy_ExponentialBackoff{
				ExponentialBackoff: &v2.ExponentialBackoff{
					Initial: durationpb.New(10 * time.Millisecond), Max: durationpb.New(time.Second), Multiplier: 2,
				},
			}}
		}
		p.mu.Unlock()
		if err := stream.Send(&v2.TelemetryCommand{Status: status(v2.Code_OK), Command: command.GetCommand()}); err != nil {
			return err
		}
	}
}

// Heartbeat implements the proxy's call.
func (*Proxy) Heartbeat(context.Context, *v2.HeartbeatRequest) (*v2.HeartbeatResponse, error) {
	return &v2.HeartbeatResponse{Status: status(v2.Code_OK)}, nil
}

// NotifyClientTermination implements the proxy's call.
func (p *Proxy) NotifyClientTermination(ctx context.Context, _ *v2.NotifyClientTerminationRequest,
) (*v2.NotifyClientTerminationResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.clients, clientID(ctx))
	return &v2.NotifyClientTerminationResponse{Status: status(v2.Code_OK)}, nil
}
