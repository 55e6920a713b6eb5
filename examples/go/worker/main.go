// Expires carts as their timers fire. It outlives restarts of the daemon, and on Ctrl-C or
// SIGTERM finishes the events that it holds.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os/signal"
	"strings"
	"syscall"
	"time"

	pb "carts/gen/timerd/v1"
	"carts/timerd"
)

const concurrency = 16

var timers, ctx = timerd.Connect()

// One for each running handler. Those of a lost stream run on, unknown to MaxInFlight.
var slots = make(chan struct{}, concurrency)

// An event can come twice, so real work should be safe to repeat, or remember event.Id.
func expireCart(event *pb.Event) *pb.Failure {
	var payload struct{ Cart int }
	if err := json.Unmarshal(event.Payload, &payload); err != nil {
		return &pb.Failure{Reason: err.Error(), Permanent: true} // it will be no better next time
	}
	fmt.Printf("cart %d expired (attempt %d)\n", payload.Cart, event.Attempt)
	return nil
}

func handle(event *pb.Event) {
	defer func() { <-slots }()
	answer := &pb.AckRequest{Receipts: []string{event.Receipt}}
	if failure := expireCart(event); failure != nil {
		failure.Reason = strings.ToValidUTF8(failure.Reason, "?") // or protobuf refuses it
		answer.Action = &pb.AckRequest_Fail{Fail: failure}
	}
	if _, err := timers.Ack(ctx, answer); err != nil {
		log.Printf("no ack, so %q will come again: %v", event.TimerId, err)
	}
}

// listen handles the events of one stream, and returns why that ended.
func listen(stopping context.Context) error {
	open, cancel := context.WithCancel(ctx)
	defer cancel()
	// AutoExtend: the daemon holds our events while this stream is alive, for up to an hour.
	stream, err := timers.Subscribe(open, &pb.SubscribeRequest{
		Callbacks: []string{"carts"}, MaxInFlight: concurrency, AutoExtend: true, ReadsAhead: true})
	if err != nil {
		return err
	}
	response, err := stream.Recv()
	if err != nil {
		return err
	}
	fmt.Println("listening")
	go func(id string) {
		select {
		case <-open.Done():
		case <-stopping.Done(): // the daemon sends no more, and ends the stream once all are answered
			if _, err := timers.Drain(open, &pb.DrainRequest{SubscriptionId: id}); err != nil {
				cancel()
			}
		}
	}(response.SubscriptionId)
	for ; err == nil; response, err = stream.Recv() {
		for _, event := range response.Events {
			slots <- struct{}{}
			go handle(event)
		}
	}
	return err
}

func main() {
	stopping, reset := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	go func() { <-stopping.Done(); reset() }() // a second signal ends it at once
	err := listen(stopping)
	for timerd.Unavailable(err) && stopping.Err() == nil {
		log.Print("trying again: ", err)
		time.Sleep(time.Second)
		err = listen(stopping)
	}
	for n := 0; n < concurrency; n++ { // waits for the handlers
		slots <- struct{}{}
	}
	if err != io.EOF && stopping.Err() == nil {
		log.Fatal(err)
	}
}
