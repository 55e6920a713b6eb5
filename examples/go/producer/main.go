// Sets a cart to expire. Running it again for the same cart moves the deadline.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "carts/gen/timerd/v1"
	"carts/timerd"
)

const usage = "usage: producer CART_NUMBER SECONDS"

func main() {
	if len(os.Args) != 3 {
		log.Fatal(usage)
	}
	cart, badCart := strconv.Atoi(os.Args[1])
	seconds, badSeconds := strconv.ParseFloat(os.Args[2], 64)
	if badCart != nil || badSeconds != nil || !(0 <= seconds && seconds < 9e9) { // a Duration holds no more
		log.Fatal(usage)
	}
	timers, ctx := timerd.Connect()
	reply, err := timers.Schedule(ctx, &pb.ScheduleRequest{
		Id:       fmt.Sprint("cart-", cart),
		Callback: "carts",
		Delay:    durationpb.New(time.Duration(seconds * 1e9)),
		Payload:  fmt.Appendf(nil, `{"cart":%d}`, cart),
		IfExists: pb.IfExists_IF_EXISTS_REPLACE,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s is due at %s (%s)\n", reply.Id, reply.Deadline.AsTime().Format(time.RFC3339), reply.Outcome)
}
