// Package timerd connects to a daemon, and makes each call safe through its restarts.
package timerd

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "carts/gen/timerd/v1"
)

// Pause is the time between two tries.
const Pause = 250 * time.Millisecond

// Connect returns a client, and a context for its calls that has the namespace and the token.
func Connect() (pb.TimerServiceClient, context.Context) {
	address := os.Getenv("TIMERD_ADDRESS")
	if address == "" {
		address = "127.0.0.1:50051"
	}
	// Notice a dead connection, and come back soon after a restart.
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 5 * time.Second}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = Pause, 2*time.Second
	conn, err := grpc.Dial(address, grpc.WithInsecure(), grpc.WithKeepaliveParams(pings),
		grpc.WithConnectParams(reconnect), grpc.WithUnaryInterceptor(resend))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if namespace := os.Getenv("TIMERD_NAMESPACE"); namespace != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "timerd-namespace", namespace)
	}
	if token := os.Getenv("TIMERD_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return pb.NewTimerServiceClient(conn), ctx
}

// Unavailable says whether to try again. A proxy that loses the daemon resets the stream.
func Unavailable(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable ||
		code == codes.Internal && strings.Contains(err.Error(), "RST_STREAM")
}

// resend tries a call for up to 30 s, under one request id, so that it takes effect once.
func resend(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	message := proto.Clone(request.(proto.Message)).ProtoReflect()
	if field := message.Descriptor().Fields().ByName("request_id"); field != nil && !message.Has(field) {
		id := make([]byte, 16)
		if _, err := rand.Read(id); err != nil {
			return err
		}
		message.Set(field, protoreflect.ValueOfString(hex.EncodeToString(id)))
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		err := invoke(ctx, method, message.Interface(), reply, conn, options...)
		if !Unavailable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(Pause):
		}
	}
}
