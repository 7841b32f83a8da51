package taskqueue

import (
	"context"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"

	"github.com/bufferbridge/bufferbridge/workflows"
)

// actorInterceptor moves the By of an operator's signal into a header. In the input it would make a worker of an earlier
// release refuse the signal, which may be an urgent pause.
type actorInterceptor struct {
	interceptor.ClientInterceptorBase
}

func (*actorInterceptor) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	return &outboundActor{interceptor.ClientOutboundInterceptorBase{Next: next}}
}

type outboundActor struct {
	interceptor.ClientOutboundInterceptorBase
}

func (o *outboundActor) SignalWorkflow(ctx context.Context, in *interceptor.ClientSignalWorkflowInput) error {
	if control, ok := in.Arg.(workflows.Control); ok && control.By != "" {
		encoding := map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingBinary)}
		interceptor.Header(ctx)[workflows.ActorHeader] = &commonpb.Payload{Metadata: encoding, Data: []byte(control.By)}
	}
	return o.Next.SignalWorkflow(ctx, in)
}
