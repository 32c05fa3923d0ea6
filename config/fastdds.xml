<?xml version="1.0" encoding="UTF-8"?>
<!-- The sender's shared-memory segment must hold a whole set of raw images, and the default holds
     0.5 MB. 28 MiB takes six of 1600x900, and two processes fit a container's 64 MB /dev/shm. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>images_shm</transport_id>
        <type>SHM</type>
        <segment_size>29360128</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>images_udp</transport_id>
        <type>UDPv4</type>
        <!-- Linux limits this to net.core.rmem_max. -->
        <receiveBufferSize>29360128</receiveBufferSize>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="bev_perception" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>images_shm</transport_id>
          <transport_id>images_udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
