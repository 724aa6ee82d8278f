modules:
  http_2xx:
    prober: http
    timeout: 3s
    http: {preferred_ip_protocol: ip4}
