FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -tags slim -trimpath -ldflags "-s -w" -o /bufferbridge .

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /bufferbridge /bufferbridge
USER 65532:65532
ENTRYPOINT ["/bufferbridge"]
CMD ["worker"]
