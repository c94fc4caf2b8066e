// Serves Google's Pub/Sub fake on the address given, with the service's request limit and a way to inject faults.
//
// The port speaks gRPC, and this HTTP under /v1/projects/PROJECT/topics/TOPIC:
//
//	PUT               creates the topic
//	GET               says whether it exists, as the service's REST interface does
//	GET …/messages    lists what it holds, each message with the number of the call that brought it
//	PUT …/fault       ?code=C&every=N fails every Nth call from now on with the gRPC code C; every=0 ends that
package main

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const requestBytes = 10_000_000

type message struct {
	Data string `json:"data"`
	Key  string `json:"key"`
	Call int    `json:"call"`
}

type fault struct {
	code         codes.Code
	every, calls int
}

type server struct {
	fake   *pstest.Server
	lock   sync.Mutex
	faults map[string]*fault
	calls  int
	callOf map[string]int
}

func (s *server) intercept(ctx context.Context, in any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	request, isPublish := in.(*pb.PublishRequest)
	if !isPublish {
		return next(ctx, in)
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	if fault := s.faults[request.Topic]; fault != nil && fault.every > 0 {
		if fault.calls++; fault.calls%fault.every == 0 {
			return nil, status.Error(fault.code, "injected")
		}
	}
	response, err := next(ctx, in)
	s.calls++
	for _, published := range request.Messages {
		s.callOf[published.MessageId] = s.calls
	}
	return response, err
}

func topic(r *http.Request) string {
	return "projects/" + r.PathValue("project") + "/topics/" + r.PathValue("topic")
}

func (s *server) create(w http.ResponseWriter, r *http.Request) {
	if _, err := s.fake.GServer.CreateTopic(r.Context(), &pb.Topic{Name: topic(r)}); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

func (s *server) get(w http.ResponseWriter, r *http.Request) {
	if _, err := s.fake.GServer.GetTopic(r.Context(), &pb.GetTopicRequest{Topic: topic(r)}); err != nil {
		http.Error(w, `{"error":{"code":404,"status":"NOT_FOUND","message":"Resource not found"}}`, http.StatusNotFound)
		return
	}
	json.NewEncoder(w).Encode(map[string]string{"name": topic(r)})
}

func (s *server) list(w http.ResponseWriter, r *http.Request) {
	s.lock.Lock()
	defer s.lock.Unlock()
	messages := []message{}
	for _, held := range s.fake.Messages() {
		if held.Topic == topic(r) {
			messages = append(messages, message{string(held.Data), held.OrderingKey, s.callOf[held.ID]})
		}
	}
	json.NewEncoder(w).Encode(messages)
}

func (s *server) inject(_ http.ResponseWriter, r *http.Request) {
	code, _ := strconv.Atoi(r.FormValue("code"))
	every, _ := strconv.Atoi(r.FormValue("every"))
	s.lock.Lock()
	defer s.lock.Unlock()
	s.faults[topic(r)] = &fault{code: codes.Code(code), every: every}
}

func main() {
	s := &server{fake: pstest.NewServer(), faults: map[string]*fault{}, callOf: map[string]int{}}
	calls := grpc.NewServer(grpc.MaxRecvMsgSize(requestBytes), grpc.UnaryInterceptor(s.intercept))
	pb.RegisterPublisherServer(calls, &s.fake.GServer)

	const path = "/v1/projects/{project}/topics/{topic}"
	routes := http.NewServeMux()
	routes.Handle("/google.pubsub.v1.Publisher/", calls)
	routes.HandleFunc("PUT "+path, s.create)
	routes.HandleFunc("GET "+path, s.get)
	routes.HandleFunc("GET "+path+"/messages", s.list)
	routes.HandleFunc("PUT "+path+"/fault", s.inject)

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Print("Running on ", listener.Addr())
	log.Fatal((&http.Server{Handler: routes, Protocols: &protocols}).Serve(listener))
}
