permit: [capture, ecn]
snmp:  # good only inside the lab
  - {routers: [192.0.2.1, 198.51.100.13], community: lab}
  - routers: [198.51.100.2, 203.0.113.1]
    user: lab
    auth: sha256
    auth_password: lab-auth-secret
    privacy: aes128
    privacy_password: lab-privacy-secret
